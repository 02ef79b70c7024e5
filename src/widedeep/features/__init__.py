"""From parsed columns to the network's inputs. Each feature kind is one class in one module."""
