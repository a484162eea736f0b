package gateway

import (
	_ "embed"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/gateway/api"
)

// openAPI is written by make generate. Tests hold it against the table and against real responses.
//
//go:embed openapi.json
var openAPI []byte

func (g *Gateway) serveOpenAPI(w http.ResponseWriter, _ *http.Request, _ api.Caller) error {
	return api.Respond(w, http.StatusOK, jsontext.Value(g.openAPI))
}
