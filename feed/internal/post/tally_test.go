package post

import "testing"

func TestATallyFromBeforeCommentersWereKeptStillCountsPeople(t *testing.T) {
	var earlier Responses
	for seq := range uint64(Listed) {
		earlier.add(Response{seq + 1, "bob"}, Listed)
	}
	sum := readSum([]byte(earlier.append(nil)))
	for i, next := range []struct {
		author string
		people uint64
	}{{"bob", 1}, {"cy", 2}, {"bob", 2}} {
		sum.addComment(Event{Seq: uint64(Listed + 1 + i), Value: Comment{Author: next.author}})
		if got := sum.People(); got != next.people {
			t.Errorf("%d comments are from %d people, want %d", sum.Count, got, next.people)
		}
	}
}
