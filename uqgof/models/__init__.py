"""The built-in models: plugins like any user's."""
