package bench

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/client"
)

type reply struct {
	Data  jsontext.Value `json:"data"`
	Error *client.Error  `json:"error"`
}

// A socket makes one request at a time, once, and discards pushes.
type socket struct {
	conn    *websocket.Conn
	turn    sync.Mutex
	replies chan []byte // closed when the connection has ended
}

func (r *runner) dial(ctx context.Context, token string) (*socket, error) {
	conn, _, err := websocket.Dial(ctx, strings.TrimRight(r.Server, "/")+"/v1/ws", &websocket.DialOptions{HTTPClient: r.http})
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(-1)
	s := &socket{conn: conn, replies: make(chan []byte)}
	go s.read()
	if _, err := s.call(ctx, "connect", fields{"token": token, "cursor": "now"}); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *socket) read() {
	defer close(s.replies)
	for {
		_, frame, err := s.conn.Read(context.Background())
		if err != nil {
			return
		}
		if !bytes.HasPrefix(frame, []byte(`{"push"`)) {
			s.replies <- frame
		}
	}
}

func (s *socket) call(ctx context.Context, op string, data fields) ([]byte, error) {
	s.turn.Lock()
	defer s.turn.Unlock()
	// A reply that came after its caller had left would pass for the next one's.
	defer context.AfterFunc(ctx, func() { _ = s.conn.CloseNow() })()
	frame, err := json.Marshal(fields{"id": 1, "op": op, "data": data})
	if err != nil {
		return nil, err
	}
	if err := s.conn.Write(ctx, websocket.MessageText, frame); err != nil {
		return nil, err
	}
	frame, open := <-s.replies
	if !open {
		return nil, errors.New("the socket closed before its reply")
	}
	var answer reply
	if err := json.Unmarshal(frame, &answer); err != nil || answer.Error == nil {
		return answer.Data, err
	}
	return nil, answer.Error
}

func (s *socket) close() {
	_ = s.conn.Close(websocket.StatusNormalClosure, "") // it may have ended already
	for range s.replies {
	}
}
