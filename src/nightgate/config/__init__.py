"""The project file, the policy and the suite, read and checked before any call."""
