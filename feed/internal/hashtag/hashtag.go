// Package hashtag finds hashtags in text, and is the stored layout of the posts that have each.
package hashtag

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/imserver/imserver/timeline"
)

const (
	// MaxBytes is the length of the longest hashtag.
	MaxBytes = 256
	// maxEach is how many of a text's hashtags count.
	maxEach = 100
)

const (
	name = `[\pL\pM\p{Nd}_]+`
	// A URL runs to a space, or to the punctuation of a script that has none.
	url = `(?:[a-zA-Z]+://|(?i:www)\.|[a-zA-Z0-9]\.[a-zA-Z]{2,}/)[^\s\p{Z}<>"、。，！？；「」（）]*`
)

var (
	urlOrHashtag = regexp.MustCompile(url + `|#` + name)
	lone         = regexp.MustCompile(`^#?` + name + `$`)
)

// fold gives all the spellings of a hashtag one form.
func fold(hashtag string) string {
	return norm.NFKC.String(cases.Fold().String(norm.NFKC.String(strings.TrimPrefix(hashtag, "#"))))
}

// Parse returns the folded form of one hashtag, with or without its #, if it is one.
func Parse(hashtag string) (_ string, valid bool) {
	if len(strings.TrimPrefix(hashtag, "#")) > MaxBytes || !lone.MatchString(hashtag) {
		return "", false
	}
	return fold(hashtag), true
}

// In returns the folded forms of a text's hashtags, each once.
func In(text string) (found []string) {
	if !strings.Contains(text, "#") {
		return nil
	}
	for word := range strings.SplitSeq(text, " ") {
		if !strings.Contains(word, "#") {
			continue // the pattern is slow, and no match has a space
		}
		for _, match := range urlOrHashtag.FindAllString(word, -1) {
			if match[0] != '#' || len(match) > 1+MaxBytes || len(found) == maxEach {
				continue
			}
			if folded := fold(match); !slices.Contains(found, folded) {
				found = append(found, folded)
			}
		}
	}
	return found
}

// A hashtag has an empty row for each of its posts, named by the ID, so one that arrives late or by an edit
// takes its place. They are in a partition for each period, and the hashtag's home has a row for each of those.

// periodShift leaves of an ID the number of its period, which is about 19 hours.
const periodShift = 48

// Owner owns the rows of a folded hashtag.
func Owner(hashtag string) timeline.Owner { return timeline.NewOwner("hashtag:" + hashtag) }

func period(hashtag string, id timeline.ID) timeline.Key {
	return Owner(hashtag).Key("period/" + (id >> periodShift).Row())
}

func posts(period timeline.Key) timeline.Partition { return period.Partition.Owner().Part(period.Row) }

// Add lists a post under a hashtag. It is safe to repeat.
func Add(tx *timeline.Tx, hashtag string, id timeline.ID) {
	tx.Put(period(hashtag, id), nil)
	tx.Put(posts(period(hashtag, id)).Key(id.Row()), nil)
}

// Remove undoes Add. A hashtag is somebody's text, so nothing of it outlasts its last post.
func Remove(tx *timeline.Tx, hashtag string, id timeline.ID) {
	tx.Delete(posts(period(hashtag, id)).Key(id.Row()))
	if len(tx.Scan(posts(period(hashtag, id)).Prefix("", 1))) == 0 {
		tx.Delete(period(hashtag, id))
	}
}

// Below returns the newest n of a hashtag's posts that are below before, newest first.
func Below(s timeline.Source, hashtag string, before timeline.ID, n int) (ids []timeline.ID) {
	latest := period(hashtag, before)
	for row := range timeline.All(s, timeline.Range{Partition: latest.Partition, Until: latest.Row + "\x00", Reverse: true, Limit: 32}) {
		for _, post := range s.Scan(timeline.Range{Partition: posts(latest.Partition.Key(row.Row)), Until: before.Row(), Reverse: true, Limit: n - len(ids)}) {
			ids = append(ids, timeline.RowID(post.Row))
		}
		if len(ids) == n {
			break
		}
	}
	return ids
}
