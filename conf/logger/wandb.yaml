project: voicedetect
entity: null
mode: null  # offline keeps the runs under out/wandb; by default W&B's own setting
