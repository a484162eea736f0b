package intake

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	. "github.com/imserver/imserver/test/servertest"
	"github.com/imserver/imserver/test/testenv"
)

// Dart's HTTP client is such a one.
func TestAClientThatReadsOnlyAfterSendingHearsWhyItsUploadWasRefused(t *testing.T) {
	t.Parallel()
	conn, err := net.Dial("tcp", strings.TrimPrefix(Start(t).URL, "http://"))
	testenv.Must(t, err)
	defer func() { _ = conn.Close() }()
	const size = 16 << 20
	_, err = fmt.Fprintf(conn, "POST /v1/files HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer old\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size))
	testenv.Must(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	testenv.Must(t, err)
	if testenv.Must(t, response.Body.Close()); response.StatusCode != http.StatusUnauthorized {
		t.Error(response.Status)
	}
}
