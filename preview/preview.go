// Package preview adds previews of their links to messages and posts. A job fetches the pages, on a lane of its
// own, and its commit keeps only the previews whose links the text still has.
package preview

import (
	"bytes"
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/imserver/imserver/files"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
)

const (
	maxLinks = 3
	// One author's slow links may hold only so many of a node's workers. Their further jobs wait, and at last give up.
	maxJobsOfAuthor = 4
	waitStep        = time.Second
	longestWait     = 5 * time.Minute
)

// Preview is what a page says of itself.
type Preview struct {
	URL         string `json:"url" doc:"As the text has it."`
	Title       string `json:"title,omitzero"`
	Description string `json:"description,omitzero"`
	Image       string `json:"image,omitzero" doc:"The URL of this server's own copy."`
}

// Schema names the type.
func (Preview) Schema() api.Schema { return api.Schema{Name: "LinkPreview"} }

// Fields are those of a Message and of a Post.
type Fields struct {
	Previews   []Preview `json:"previews,omitempty" doc:"Of the first three links in the text. They arrive soon after it."`
	NoPreviews bool      `json:"no_previews,omitzero" doc:"It was made with previews false, which holds for its edits too."`
}

// Images returns the links to the files that the previews carry.
func (f Fields) Images() (links []string) {
	for _, p := range f.Previews {
		links = append(links, p.Image)
	}
	return links
}

// Fit leaves a preview for each of a text's links that has one already, or among some more, in the text's order.
func (f *Fields) Fit(text string, more ...Preview) {
	known := slices.Concat(f.Previews, more)
	if len(known) == 0 {
		return
	}
	f.Previews = nil
	for _, link := range linksIn(text) {
		if i := indexOf(known, link); i >= 0 {
			f.Previews = append(f.Previews, known[i])
		}
	}
}

func indexOf(previews []Preview, link string) int {
	return slices.IndexFunc(previews, func(p Preview) bool { return p.URL == link })
}

// linkPattern ends a link at a space, a quote, or punctuation of the scripts that are written without spaces.
var linkPattern = regexp.MustCompile("(?i)https?://[^\\s\\p{Z}\\p{C}<>\"`“”。、，；：！？（）「」]+")

// linksIn returns a text's first few different links, without the punctuation of the sentence around them.
func linksIn(text string) (links []string) {
	for _, link := range linkPattern.FindAllString(text, 10*maxLinks) {
		for strings.Count(link, ")") > strings.Count(link, "(") && len(link) <= api.MaxURLBytes {
			link = link[:strings.LastIndex(link, ")")]
		}
		link = strings.TrimRight(link, ".,;:!?'*")
		if len(links) < maxLinks && len(link) <= api.MaxURLBytes && api.IsWebURL(link) && !slices.Contains(links, link) {
			links = append(links, link)
		}
	}
	return links
}

// Subject is a message or a post. It is zero for one that is gone.
type Subject struct {
	Author, Text string
	Fields
}

// lacking returns the links that are still to be fetched.
func (s Subject) lacking() []string {
	if s.NoPreviews {
		return nil
	}
	return slices.DeleteFunc(linksIn(s.Text), func(link string) bool { return indexOf(s.Previews, link) >= 0 })
}

// Service fetches previews. A nil Service is one that is turned off.
type Service struct {
	client *http.Client
	files  *files.Service

	mu      sync.Mutex
	running map[string]int // jobs, by author
}

// New returns a service that keeps away from private addresses, unless they are allowed.
func New(uploads *files.Service, allowPrivate bool) *Service {
	return &Service{client: newClient(allowPrivate), files: uploads, running: map[string]int{}}
}

// admit counts a job in, unless its author has too many. release counts it out.
func (s *Service) admit(author string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[author] == maxJobsOfAuthor {
		return false
	}
	s.running[author]++
	return true
}

func (s *Service) release(author string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[author]--; s.running[author] == 0 {
		delete(s.running, author)
	}
}

// Job fetches previews for one sort of subject, which a Ref names.
type Job[Ref any] struct {
	service *Service
	db      *timeline.DB
	job     *timeline.Job[task[Ref]]
	read    func(timeline.Source, Ref) Subject
	write   func(*timeline.Tx, Ref, Fields)
}

type task[Ref any] struct {
	Ref   Ref           `json:"ref"`
	Slot  timeline.Slot `json:"slot"`
	Since api.Time      `json:"since"`
}

// NewJob is called before the DB starts, even for a nil Service, which drops what an earlier run left to do.
// write stores a subject's changed fields, and carries their images.
func NewJob[Ref any](s *Service, db *timeline.DB, name string, read func(timeline.Source, Ref) Subject, write func(*timeline.Tx, Ref, Fields)) *Job[Ref] {
	j := &Job[Ref]{service: s, db: db, read: read, write: write}
	j.job = timeline.NewJob(db, name, timeline.Preview, j.turn)
	return j
}

// Review is told of a subject that is new or edited, with bytes that hold its text.
func (j *Job[Ref]) Review(tx *timeline.Tx, slot timeline.Slot, ref Ref, stored []byte) {
	if j.service != nil && bytes.Contains(stored, []byte("://")) { // the job looks closer, outside the writer
		j.job.Start(tx, slot, task[Ref]{ref, slot, api.TimeOf(tx.Now())})
	}
}

func (j *Job[Ref]) turn(ctx context.Context, t task[Ref]) (timeline.Slice, error) {
	subject, err := timeline.Read(ctx, j.db, func(v *timeline.View) (Subject, error) { return j.read(v, t.Ref), nil })
	s, links := j.service, subject.lacking()
	if err != nil || s == nil || len(links) == 0 {
		return timeline.Slice{}, err
	}
	if !s.admit(subject.Author) {
		return timeline.Slice{Commit: func(tx *timeline.Tx) error {
			if tx.Now().Sub(t.Since.Time()) < longestWait {
				j.job.StartAt(tx, t.Slot, t, tx.Now().Add(waitStep))
			}
			return nil
		}}, nil
	}
	defer s.release(subject.Author)
	fetched := Fields{Previews: s.fetchAll(ctx, subject.Author, links)}
	return timeline.Slice{Commit: func(tx *timeline.Tx) error {
		now := j.read(tx, t.Ref)
		next := now.Fields
		if next.Fit(now.Text, fetched.Previews...); !slices.Equal(next.Previews, now.Previews) {
			j.write(tx, t.Ref, next)
		}
		// A carrier that ends at once makes each image go with its last, so those that are no longer wanted go now.
		passing := files.Carrier{ID: tx.NewID(t.Slot), By: subject.Author}
		s.files.Carry(tx, passing, nil, fetched.Images())
		s.files.Carry(tx, passing, fetched.Images(), nil)
		return nil
	}}, ctx.Err()
}
