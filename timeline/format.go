package timeline

import (
	"fmt"
	"strconv"
)

// Format is the newest version of all that is stored. Each store and each backup records its own, and
// opens any from 1 up to this.
const Format = 3

// ParseFormat reads the number that a store or a backup has recorded, and refuses one that it does not know.
func ParseFormat(what, recorded string) (int, error) {
	format, err := strconv.Atoi(recorded)
	if err != nil || format < 1 || format > Format {
		return 0, fmt.Errorf("%s is in format %.20q, and this imserver knows only formats 1 to %d: run a newer one", what, recorded, Format)
	}
	return format, nil
}
