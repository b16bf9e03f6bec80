"""The teacher: a large pretrained network that learned branches imitate, and that can be the last rung."""
