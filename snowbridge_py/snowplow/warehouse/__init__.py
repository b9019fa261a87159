"""The `events` table of Snowplow's Lake Loader: its columns, their types, and an event's values in them."""
