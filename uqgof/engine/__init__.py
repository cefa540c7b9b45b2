"""The composite-null test. It knows `NullModel` and no concrete model."""
