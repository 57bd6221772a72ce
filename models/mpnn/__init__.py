"""The message-passing network, the default classifier."""
