package words_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/imserver/imserver/search/words"
)

var long = strings.Repeat("é", 40)

var cases = []struct {
	q, text string
	want    bool
}{
	{"world hello", "Hello, World!", true},
	{"hello there", "hello", false},
	{"hell", "hello", false},
	{"cafe", "CAFÉ", true},
	{"café", "cafe\u0301", true},
	{"STRASSE", "Straße", true},
	{"lodz", "Łódź", true},
	{"istanbul", "İSTANBUL", true},
	{"οδος", "ΟΔΌΣ", true},
	{"ежик", "Ёжик", true},
	{"كتب", "كَتَبَ", true},
	{"abc123", "ＡＢＣ１２３", true},
	{"ガイド", "ｶﾞｲﾄﾞ", true},
	{"カイト", "ガイド", false},
	{"काम", "कम", false},
	{"كيف", "کیف", true},
	{"سياره", "سيارة", true},
	{"علي", "على", true},
	{"احمد", "أحمد", true},
	{"الرحمن", "ٱلرَّحْمَٰنِ", true},
	{"خانه", "خانۀ", true},
	{"كتاب", "كتـــاب", true},
	{"کتابخانه", "کتاب\u200cخانه", true},
	{"1403 25 7", "۱۴۰۳ ٢٥ ७", true},
	{"שלום", "שָׁלוֹם", true},
	{"שלם*", "שלמה", true},
	{"हिंदी", "हिन्दी", true},
	{"जरा हंस", "ज़रा हँस", true},
	{"आम", "अ\u093eम", true},
	{"दिन", "दीन", false},
	{"അവൻ", "അവന്\u200d", true},
	{"らーめん", "ラーメン", true},
	{"ไม่", "ไม้", false},
	{"สวัสดี", "สวัส\u200bดี", true},
	{"oeuvre aeble thor", "Œuvre Æble Þór", true},
	{"м'ята", "мʼята", true},
	{"zorbo", "Zorbo™", true},
	{"Zorbo™", "a zorbo™!", true},
	{"zorbo", "Zorbo®", true},
	{"5", "№5", true},
	{"11", "1½", false},
	{"bad", "ⓑⓐⓓ", true},
	{"bad", "b\u2060a\u202cd", true},

	{"10.0.1.2", "at 10.0.1.2:80", true},
	{"10.0.1.2", "10.2.0.1", false},
	{"10.0.*", "10.0.1.2", true},
	{"ann@example.com", "example.com wrote to ann", false},
	{"e-mail bob", "bob's e-mail", true},
	{"«big dog»", "a big red dog", false},

	{`"big red dog"`, "a big, red dog", true},
	{`"big red dog"`, "a red big dog", false},
	{`“big dog”`, "a big red dog", false},
	{`"dog big`, "a big red dog", true},
	{`"" dog`, "dog", true},
	{"hel*", "hello", true},
	{"hel*", "hel", true},
	{"h* he*", "hello", true},
	{"internat* internati*", "international", true},
	{"internati*", "internats", false},
	{"пр*", "привет", true},
	{"ell*", "hello", false},
	{"hel *", "hello", false},
	{`"big do*"`, "big dog", true},
	{`-dog +(big) AND a:b\`, "a b big and dog", true},
	{"report", "q3_report.pdf", true},
	{long + "x", long + "x", true},
	{long + "x", long + "y", false},
	{long + "*", long + "y", true},

	{"猫", "我的猫很可爱", true},
	{"猫很可", "我的猫很可爱", true},
	{"可猫", "我的猫很可爱", false},
	{"北京大", "北京和京大", false},
	{"猫很", "猫，很", false},
	{"可爱 猫*", "我的猫很可爱", true},
	{`"你好 世界"`, "你好，世界", true},
	{"iphone 手机", "新iPhone手机", true},
	{"ーメ", "ラーメン", true},
	{"สวัส", "พูดสวัสดีครับ", true},
	{"학교", "학교에서", true},
	{"👍", "ok👍🏽", true},
	{"❤", "❤️", true},
}

func TestWhatMatches(t *testing.T) {
	for _, c := range cases {
		if got := words.Parse(c.q).Matcher().Matches(c.text); got != c.want {
			t.Errorf("%q in %q: got %t", c.q, c.text, got)
		}
	}
	if words.Parse(`"a b"`).Matcher().Matches("a", "b") || !words.Parse("a b").Matcher().Matches("a", "b") {
		t.Error("words may be in different texts, and a phrase may not")
	}
}

func FuzzTheIndexMissesNoMatch(f *testing.F) {
	for _, c := range cases {
		f.Add(c.q, c.text)
	}
	f.Fuzz(func(t *testing.T, q, text string) {
		pattern, indexed := words.Parse(q), words.Terms(text)
		terms := pattern.Terms()
		if (len(pattern) == 0) != (len(terms) == 0) {
			t.Fatalf("%q asks for %q", q, terms)
		}
		if !pattern.Matcher().Matches(text) {
			return
		}
		for _, term := range terms {
			if !slices.Contains(indexed, term) {
				t.Errorf("%q lacks %q", indexed, term)
			}
		}
	})
}
