package moderation

import (
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

// The files that a report's copy links to are evidence too, so the report carries them while it has the copy.

func carrierOf(report timeline.ID) files.Carrier { return files.Carrier{ID: report, Report: true} }

// linksIn returns the file links in a Message, in a profile, or in a Post and the one that it reposts.
func linksIn(content []byte) []string {
	var shown struct {
		Attachments []api.Attachment `json:"attachments"`
		Avatar      string           `json:"avatar"`
		Repost      jsontext.Value   `json:"repost"`
	}
	if json.Unmarshal(content, &shown) != nil { // a closed report has no content, and most posts no original
		return nil
	}
	return slices.Concat(files.Links(shown.Attachments), []string{shown.Avatar}, linksIn(shown.Repost))
}

// FindCarrier is a files.Finder.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	e, isReport := reportKind.EventAt(s, key, value)
	if !isReport {
		return files.Carrier{}, nil
	}
	return carrierOf(e.ID), linksIn(e.Value.Content)
}
