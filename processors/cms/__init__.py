"""What CMS data need beside objects: campaigns, triggers, certified runs and corrections."""
