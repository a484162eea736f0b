// Package web embeds the demo page and the JavaScript client that it is built on.
package web

import (
	"embed"
	"io/fs"
)

//go:embed demo sdk/src
var files embed.FS

// Files returns the directories demo and sdk/src.
func Files() fs.FS { return files }
