package files

import (
	"cmp"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

const (
	plainBytes = "application/octet-stream"
	sniffBytes = 512
)

// saysNothing are the types that a client sends for a file that it knows nothing of. The last is curl's.
var saysNothing = []string{plainBytes, "binary/octet-stream", "application/unknown", "application/x-www-form-urlencoded"}

// phoneTypes are what phones record, which package mime may not know, or takes for audio.
var phoneTypes = map[string]string{
	".heic": "image/heic", ".heif": "image/heif", ".mov": "video/quicktime", ".3gp": "video/3gpp", ".webm": "video/webm",
	".aac": "audio/aac", ".amr": "audio/amr",
}

// essence returns a type without its parameters, or "" if it is none. Those are not parsed, since
// browsers write some that are not valid, such as codecs=vp8,opus.
func essence(contentType string) string {
	bare, _, _ := strings.Cut(contentType, ";")
	kind, _, err := mime.ParseMediaType(bare)
	if err != nil || !strings.Contains(kind, "/") {
		return ""
	}
	return kind
}

// declaredType returns "" if the header does not say what the file is.
func declaredType(header string) (string, error) {
	switch kind := essence(header); {
	case kind == "multipart/form-data":
		return "", problem.Invalid.Errorf("the body must be the file's own bytes, not a form; with curl, use --data-binary @FILE")
	case slices.Contains(saysNothing, kind), strings.HasSuffix(kind, "/*"):
		return "", nil
	default:
		return kind, api.CheckSize("Content-Type", len(kind), api.MaxNameBytes)
	}
}

// guessType recognises images, audio and video, which cannot be shown without a type, by name or else by content.
func guessType(name string, start []byte) string {
	extension := strings.ToLower(path.Ext(name))
	for _, guess := range []string{cmp.Or(phoneTypes[extension], mime.TypeByExtension(extension)), http.DetectContentType(start)} {
		if kind := essence(guess); isMedia(kind) {
			return kind
		}
	}
	return plainBytes
}

// isMedia reports whether a browser shows or plays a type without running anything in it.
func isMedia(kind string) bool {
	family, format, _ := strings.Cut(kind, "/")
	markup := strings.Contains(format, "xml") || strings.Contains(format, "svg") || strings.Contains(format, "html")
	return (family == "image" || family == "audio" || family == "video") && !markup
}
