package feed

import (
	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/timeline"
)

func carrierOf(p *post.Post) files.Carrier {
	return files.Carrier{ID: p.ID, By: p.Author, Imported: p.Backdated != 0}
}

// FindCarrier is a files.Finder.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	p, exists := post.At(key, value)
	if !exists {
		return files.Carrier{}, nil
	}
	return carrierOf(&p), files.Links(timeline.DecodeJSON[content](s, p.Content).Attachments)
}
