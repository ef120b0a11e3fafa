"""Lightning: the data module, a LightningModule per way of fitting, callbacks and loggers."""
