package call

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/gateway/api"
)

// credentialLife is how long a TURN credential can open a relay.
const credentialLife = time.Hour

// ICE names the servers through which two devices find a path to each other.
type ICE struct {
	// Servers are stun:, stuns:, turn: and turns: URLs. There are none unless set.
	Servers []string
	// TURNSecret is coturn's static-auth-secret.
	TURNSecret string
}

// iceURL is the form of RFC 7064 and RFC 7065. A browser refuses a whole configuration for one URL that lacks it.
var iceURL = regexp.MustCompile(`^(stuns?:` + hostAndPort + `|turns?:` + hostAndPort + `(\?transport=(udp|tcp))?)$`)

const hostAndPort = `([\w.-]+|\[[0-9A-Fa-f:.]+\])(:\d{1,5})?`

func isTURN(address string) bool { return strings.HasPrefix(address, "turn") }

// Check refuses settings that cannot work.
func (c ICE) Check() error {
	for _, address := range c.Servers {
		if !iceURL.MatchString(address) {
			return fmt.Errorf("--ice-servers: %q is not a URL such as stun:HOST:3478 or turn:HOST:3478?transport=tcp", address)
		}
	}
	if slices.ContainsFunc(c.Servers, isTURN) != (c.TURNSecret != "") {
		return errors.New("--turn-secret and a turn: or turns: URL in --ice-servers need each other")
	}
	return nil
}

type iceServer struct {
	URLs       []string `json:"urls"`
	Username   string   `json:"username,omitzero"`
	Credential string   `json:"credential,omitzero"`
}

func (iceServer) Schema() api.Schema { return api.Schema{Name: "IceServer"} }

// serversFor returns what a user needs for a call. The TURN server's quotas go by the ID in the username,
// which is escaped because coturn refuses spaces and quotes.
func (c ICE) serversFor(user string, call Call) (servers []iceServer) {
	if !call.isLive() {
		return nil
	}
	username := fmt.Sprintf("%d:%s", time.Now().Add(credentialLife).Unix(), url.QueryEscape(user))
	mac := hmac.New(sha1.New, []byte(c.TURNSecret))
	mac.Write([]byte(username))
	for _, address := range c.Servers {
		server := iceServer{URLs: []string{address}}
		if isTURN(address) {
			server.Username, server.Credential = username, base64.StdEncoding.EncodeToString(mac.Sum(nil))
		}
		servers = append(servers, server)
	}
	return servers
}
