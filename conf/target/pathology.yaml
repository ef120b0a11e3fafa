_target_: voicedetect.protocol.targets.pathology.Pathology
