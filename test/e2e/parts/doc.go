// Package parts tests polls, scheduled messages and link previews through real servers.
package parts
