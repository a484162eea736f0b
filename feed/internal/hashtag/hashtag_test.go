package hashtag

import (
	"strings"
	"testing"
)

func TestHashtagsAreFoundOutsideURLs(t *testing.T) {
	for text, want := range map[string]string{
		"#Go, #go and #GO_2!":                 "go go_2",
		"#Cafe\u0301 #CAFÉ #Straße #STRASSE":  "cafe strasse",
		"今天#天气，#ＡＢ #हिन्दी":                   "天气 ab हिंदी",
		"#کتاب\u200cخانه #كتابخانه":           "كتابخانه",
		"#アイス・コーヒー・#茶・":                       "あいす・こーひー 茶",
		"#Málaga ＃malaga ﹟col·legi":           "malaga col·legi",
		"#Zorbo™ #\ufe0f\u20e3 #ـ":            "zorbo",
		"https://a.example/x#no #yes":         "yes",
		"www.a.example#no a.example/b#no":     "",
		"看https://a.example/，#好 # ## #a-b":    "好 a",
		"#" + strings.Repeat("x", MaxBytes+1): "",
	} {
		if got := strings.Join(In(text), " "); got != want {
			t.Errorf("%.40q has %q, want %q", text, got, want)
		}
	}
}
