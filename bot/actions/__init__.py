"""The only things that a model or an agent may choose: slots, and one module for each action."""
