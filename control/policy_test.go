package control

import (
	"testing"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/test/testenv"
)

func TestAWriteMustNameReadersThatExist(t *testing.T) {
	write := api.Operation{Name: "order.cancel"}.Shows("order.get")
	if _, err := NewPolicy([]api.Operation{write}, nil); err == nil {
		t.Error("a reader that does not exist was accepted")
	}
	_, err := NewPolicy([]api.Operation{write, {Name: "order.get"}}, nil)
	testenv.Must(t, err)
}
