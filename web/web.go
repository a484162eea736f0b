// Package web embeds the console, the demo page, and the JavaScript client that they are built on.
package web

import (
	"embed"
	"io/fs"
)

//go:embed console demo sdk/src
var files embed.FS

// Files returns the directories console, demo and sdk/src.
func Files() fs.FS { return files }
