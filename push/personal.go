package push

import (
	"context"

	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/personal"
)

// exportedDevice leaves out a browser's keys, with which anybody could push to it.
type exportedDevice struct {
	Device   string   `json:"device"`
	Provider string   `json:"provider"`
	Token    string   `json:"token"`
	Preview  bool     `json:"preview"`
	Topics   []string `json:"topics"`
}

// Personal returns what push keeps of a user. Their devices go as soon as an erasure is acknowledged.
func (s *Service) Personal() []personal.Part {
	return []personal.Part{{
		Name: "devices",
		Stop: func(tx *timeline.Tx, user string) { s.devices.drop(tx, user, func(device) bool { return true }) },
		Export: func(ctx context.Context, user string, write personal.Writer) error {
			return personal.Read(ctx, s.db, func(from timeline.Source) error {
				for _, d := range liveDevices(from, user) {
					if err := write("device", exportedDevice{d.Name, d.Provider, d.Token, d.Preview, d.topics()}); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}}
}
