package user

import (
	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/user/account"
)

// avatarOf counts a user's avatar as their own use of a file, even if the backend set it for them.
func avatarOf(user string) files.Carrier {
	return files.Carrier{AvatarOf: account.Owner(user), By: user}
}

// carryAvatar is called before a user's account is stored with some avatar, or deleted.
func carryAvatar(tx *timeline.Tx, uploads *files.Service, user, avatar string, imported bool) {
	was, _ := account.Get(tx, user)
	carrier := avatarOf(user)
	carrier.Imported = imported
	uploads.Carry(tx, carrier, []string{was.Avatar}, []string{avatar})
}

// FindCarrier is a files.Finder.
func FindCarrier(s timeline.Source, key timeline.Key, value []byte) (files.Carrier, []string) {
	user, isUser := account.UserOf(key.Partition.Owner())
	if !isUser || key != account.Key(user) {
		return files.Carrier{}, nil
	}
	return avatarOf(user), []string{timeline.DecodeJSON[account.Account](s, value).Avatar}
}
