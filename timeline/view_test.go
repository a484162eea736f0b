package timeline

import (
	"strings"
	"testing"
)

func TestAReadThatPanicsOnlyFails(t *testing.T) {
	_, err := Read(t.Context(), nil, func(*View) (int, error) { panic("a damaged row") })
	if err == nil || !strings.Contains(err.Error(), "a damaged row") {
		t.Fatal(err)
	}
}
