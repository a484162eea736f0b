package main

import (
	"bytes"
	"fmt"
	"strings"
)

// imserverCrowd has each connection write in turn to its share of many users who are away, so that most messages
// find none of their rows in a cache. A message counts once it has its ack, and is in its sender's sync.
type imserverCrowd struct {
	imserver
	perClient int
}

// newIMServerCrowd imports the users, each with one message from the connection that will write to them.
func newIMServerCrowd(server string, conns, users int) (imserverCrowd, error) {
	crowd := imserverCrowd{perClient: max(users/conns, 1)}
	var lines strings.Builder
	for i := range conns {
		for n := range crowd.perClient {
			fmt.Fprintf(&lines, `{"message":"first","from":"%s","to":"%[1]s-%d","text":"hi","created_at":"2020-01-01T00:00:00Z"}`+"\n", userName(i), n)
		}
	}
	_, err := asAdmin("POST", server+"/v1/admin/import", lines.String())
	return crowd, err
}

func (crowd imserverCrowd) encode(dst []byte, c *client, seq int, text []byte) []byte {
	return fmt.Appendf(dst, `{"id":%d,"op":"message.send","data":{"to":"%s-%d","client_id":"%s-%[1]d","text":"%[5]s"}}`,
		seq, c.name, seq%crowd.perClient, text[11:26], text)
}

func (crowd imserverCrowd) decode(c *client, frame []byte) {
	if !bytes.Contains(frame, []byte(`"push":`)) {
		crowd.imserver.decode(c, frame)
		return
	}
	for text := after(frame, `"text":"`); len(text) >= textLen; text = after(text[textLen:], `"text":"`) {
		c.partner.received(text) // which marks it as c's
	}
}
