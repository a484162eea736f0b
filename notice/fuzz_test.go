package notice

import (
	"bytes"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline/problem"
)

func FuzzTagList(f *testing.F) {
	f.Add([]byte("alice\r\nbob\r\r张三"), "")
	f.Add([]byte("\xef\xbb\xbfexport\nname;Account\n\"a;\"\"\nb\" ; x\n"), "account")
	f.Add([]byte("\xff\xfei\x00d\x00\t\x00n\x00\n\x00a\x00\t\x00b\x00"), "")
	f.Fuzz(func(t *testing.T, list []byte, column string) {
		read := func(body io.Reader) (users []string, refused bool) {
			err := readTagList(body, column, func(user string) error {
				if err := api.CheckID("user", user); err != nil {
					t.Errorf("%q was read as a user: %v", user, err)
				}
				users = append(users, user)
				return nil
			})
			if err != nil && !problem.Invalid.Is(err) {
				t.Errorf("the refusal is not one for a client: %v", err)
			}
			return users, err != nil
		}
		whole, refused := read(bytes.NewReader(list))
		trickled, refusedToo := read(iotest.OneByteReader(bytes.NewReader(list)))
		if refused != refusedToo || !refused && !slices.Equal(whole, trickled) {
			t.Errorf("read whole it is %q, and byte by byte %q", whole, trickled)
		}
	})
}
