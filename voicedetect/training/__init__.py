"""The data module, one LightningModule per way of fitting, and the job that joins them."""
