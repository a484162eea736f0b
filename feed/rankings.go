package feed

import (
	"cmp"
	"context"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/imserver/imserver/feed/internal/post"
	"github.com/imserver/imserver/feed/internal/rank"
	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/timeline"
	"github.com/imserver/imserver/timeline/problem"
	"github.com/imserver/imserver/timeline/recent"
)

const (
	maxRankings = 100

	topName  = "top"
	topScore = "(1 + likes + 2*comments + 3*reposts) * (1 + affinity) / (age_hours + 2)^1.5"
)

var rankingName = regexp.MustCompile(`^[\w-][\w.-]{0,63}$`)

// rankings keeps the admin's formulas.
type rankings struct {
	store    timeline.Reader
	compiled *recent.Map[*rank.Formula] // by text
	put      *timeline.Command[ranking, api.Empty]
	// turns has ranked pages made in the order that they came, where each is all work and no waiting.
	// Left to the scheduler, a few would wait far longer than the rest.
	turns chan struct{}
}

type rankingRequest struct {
	Name string `json:"name" is:"required" pattern:"^[\\w-][\\w.-]{0,63}$"`
}

type ranking struct {
	rankingRequest
	Score string `json:"score" is:"required" doc:"The formula."`
}

// rankingRows has each formula's text, under its name.
func rankingRows() timeline.Partition { return timeline.NewOwner("rankings").Home() }

func newRankings(o Options) *rankings {
	plan := func(*ranking) timeline.Plan { return timeline.Plan{Slot: rankingRows().Slot()} }
	rs := &rankings{store: o.Reader, compiled: recent.New[*rank.Formula](recent.Life), put: timeline.Define(o.DB, "ranking.put", plan, runPutRanking)}
	if o.Reader.Local() {
		rs.turns = make(chan struct{}, runtime.GOMAXPROCS(0))
	}
	return rs
}

func rankingNotFound(name string) error {
	return problem.NotFound.Errorf("there is no ranking %s", api.Quote(name))
}

func getRanking(s timeline.Source, name string) (score string) {
	switch {
	case name == topName:
		return topScore
	case !rankingName.MatchString(name):
		return ""
	}
	return string(s.Get(rankingRows().Key(name)))
}

func (rs *rankings) formula(s timeline.Source, name string) (*rank.Formula, error) {
	score := getRanking(s, name)
	if score == "" {
		return nil, rankingNotFound(name)
	}
	if known, found := rs.compiled.Get(score); found {
		return known, nil
	}
	formula, err := rank.Compile(score)
	if err != nil {
		return nil, err
	}
	return rs.compiled.Add(score, formula), nil
}

var errBuiltIn = problem.Invalid.Errorf("%q is built in, and cannot be changed", topName)

func (rs *rankings) putRanking(ctx context.Context, in *ranking) (ranking, error) {
	if in.Name == topName {
		return ranking{}, errBuiltIn
	}
	if _, err := rank.Compile(in.Score); err != nil {
		return ranking{}, problem.Invalid.Errorf("score: %v", err)
	}
	_, err := rs.put.Do(ctx, in)
	return *in, err
}

func (rs *rankings) deleteRanking(ctx context.Context, in *rankingRequest) (api.Empty, error) {
	if in.Name == topName {
		return api.Empty{}, errBuiltIn
	}
	return rs.put.Do(ctx, &ranking{rankingRequest: *in})
}

// runPutRanking deletes a ranking that has no score.
func runPutRanking(tx *timeline.Tx, in *ranking) (api.Empty, error) {
	key := rankingRows().Key(in.Name)
	switch exists := tx.Get(key) != nil; {
	case in.Score == "" && !exists:
		return api.Empty{}, rankingNotFound(in.Name)
	case in.Score == "":
		tx.Delete(key)
	case !exists && len(tx.Scan(rankingRows().Prefix("", maxRankings))) == maxRankings:
		return api.Empty{}, problem.Invalid.Errorf("there may be at most %d rankings", maxRankings)
	default:
		tx.Put(key, []byte(in.Score))
	}
	return api.Empty{}, nil
}

func (rs *rankings) listRankings(ctx context.Context, in *api.Page) (api.List[ranking], error) {
	return timeline.Read(ctx, rs.store, func(v *timeline.View) (api.List[ranking], error) {
		all := []ranking{{rankingRequest{topName}, topScore}}
		for _, row := range v.Scan(rankingRows().Prefix("", maxRankings)) {
			all = append(all, ranking{rankingRequest{row.Row}, string(row.Value)})
		}
		slices.SortFunc(all, func(a, b ranking) int { return strings.Compare(a.Name, b.Name) })
		after := func(last string) []ranking {
			return slices.DeleteFunc(all, func(one ranking) bool { return one.Name <= last })
		}
		return api.Sorted(v, api.CursorsOf[string]("rankings"), *in, after, func(one ranking) string { return one.Name },
			func(one ranking) (ranking, int) { return one, len(one.Score) })
	})
}

type explainRequest struct {
	rankingRequest
	postRequest
	User string `json:"user" is:"required,user" doc:"The reader."`
}

type explanation struct {
	Formula string      `json:"formula"`
	Inputs  rank.Inputs `json:"inputs"`
	Score   float64     `json:"score"`
}

func (s *Service) explain(ctx context.Context, in *explainRequest) (explanation, error) {
	if err := s.accounts.Require(ctx, "user", in.User); err != nil {
		return explanation{}, err
	}
	return readAs(ctx, s, in.User, func(r *reader) (why explanation, _ error) {
		formula, err := s.rankings.formula(r.view, in.Name)
		p, unseen := r.visiblePost(in.Post)
		if err := cmp.Or(err, unseen); err != nil {
			return why, err
		}
		k, posts := r.ranker(formula, time.Now()), []post.Post{p}
		k.needs = func(...string) bool { return true }
		r.narrow(posts)
		k.eachInputs(posts, func(_ int, inputs *rank.Inputs) {
			why = explanation{getRanking(r.view, in.Name), *inputs, formula.Score(inputs)}
		})
		return why, nil
	})
}
