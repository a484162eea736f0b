package filter

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/imserver/imserver/control"
	"github.com/imserver/imserver/timeline/problem"
)

// maxSoFarBytes is how much of a streamed message a part is judged with, so that a stream's cost is linear.
const maxSoFarBytes = 1 << 10

func endOf(soFar string) string {
	return strings.ToValidUTF8(soFar[max(len(soFar)-maxSoFarBytes, 0):], "") // which drops a character that was cut
}

// Active implements control.Filter. Until the filters have been loaded, there may be some.
func (s *Service) Active() bool {
	m := s.current.Load()
	return m == nil || m.filters > 0
}

// Judge implements control.Filter. Every filter sees the texts as they were written, and a refusal outweighs the rest.
func (s *Service) Judge(ctx context.Context, w control.Writing) (stored func(context.Context, jsontext.Value) error, _ error) {
	if s.current.Load() == nil {
		if err := s.load(ctx); err != nil {
			return nil, err
		}
	}
	m := s.current.Load()
	var reporters []string
	for i, text := range w.Texts {
		v := m.judge(endOf(text.SoFar), text.Value)
		if v.refused {
			return nil, problem.Forbidden.Errorf("%s holds something that may not be written here", text.Field)
		}
		w.Texts[i].Value, w.Texts[i].MaskSoFar = v.text, v.maskEarlier
		if w.Op == "scheduled.create" && v.reporters != nil { // its send reports all that no mask has hidden by then
			later := m.judge("", v.text).reporters
			v.reporters = slices.DeleteFunc(v.reporters, func(name string) bool { return slices.Contains(later, name) })
		}
		reporters = append(reporters, v.reporters...)
	}
	if reporters == nil {
		return nil, nil
	}
	return func(ctx context.Context, answer jsontext.Value) error {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(reporters))) {
			if err := s.options.Report(ctx, name, w, answer); err != nil {
				return err
			}
		}
		return nil
	}, nil
}
