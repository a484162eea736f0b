package session

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.uber.org/zap"

	"github.com/imserver/imserver/gateway/api"
	"github.com/imserver/imserver/user/account"
)

// Provider is an OAuth2 or OIDC provider, whose tokens are accepted beside the server's own.
// Each field may hold several values, separated by commas.
type Provider struct {
	// JWKSURL is where its keys are. Without it there is no provider. If there are several, each is
	// trusted only for the issuer in the same place.
	JWKSURL string
	// Issuer and Audience are required, and must be in each of its tokens. Any one of several will do, and "*" accepts any.
	Issuer, Audience string
	// SharedUsers lets each of several providers sign in as any user. Without it, a user belongs to the
	// provider whose token created them, or else to the first.
	SharedUsers bool
}

// anyValue, as an issuer or an audience, accepts every token.
const anyValue = "*"

// nextURL finds the commas between URLs, and none within one.
var nextURL = regexp.MustCompile(`\s*,\s*(https?://)`)

func (p Provider) urls() []string {
	return strings.Split(nextURL.ReplaceAllString(p.JWKSURL, "\n$1"), "\n")
}

func splitList(values string) []string {
	list := strings.Split(values, ",")
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return list
}

// isListed reports whether a claim is one of a setting's values, or is all of it: one value may have commas.
func isListed(values, claim string) bool {
	return claim != "" && (claim == values || slices.Contains(splitList(values), claim))
}

func acceptsAny(values string) bool { return isListed(values, anyValue) }

// Check explains what is wrong with the settings, by their flags.
func (p Provider) Check() error {
	urls := p.urls()
	switch {
	case p == Provider{}:
		return nil
	case p.JWKSURL == "":
		return errors.New("--jwt-issuer, --jwt-audience and --jwt-shared-users need --jwks-url")
	case slices.Contains(splitList(p.Issuer), ""):
		return errors.New("--jwks-url needs --jwt-issuer: the iss of the provider's tokens, or * to accept any")
	case slices.Contains(splitList(p.Audience), ""):
		return errors.New("--jwks-url needs --jwt-audience: the aud of this application's tokens, or * to accept those issued for any application")
	case len(urls) > 1 && len(urls) != len(splitList(p.Issuer)) && p.Issuer != anyValue:
		return errors.New("with several URLs in --jwks-url, --jwt-issuer must give the issuer of each, in the same order")
	}
	for _, text := range urls {
		if !api.IsWebURL(text) {
			return errors.New("--jwks-url must be an http or https URL")
		}
	}
	return nil
}

// issuer is whose tokens one set of keys may sign.
type issuer struct {
	names string // as in Provider.Issuer
	keys  *keyring
}

// owns reports whether a user with this issuer in their account is this provider's.
func (i *issuer) owns(name string) bool { return name == i.keys.url || isListed(i.names, name) }

// nameFor is what the account of a user whom this token creates will say. A provider that
// may claim any iss could claim another's, so it goes by the URL of its keys.
func (i *issuer) nameFor(iss string) string {
	if acceptsAny(i.names) {
		return i.keys.url
	}
	return iss
}

func (p Provider) issuers(log *zap.Logger) (all []*issuer) {
	if p.JWKSURL == "" {
		return nil
	}
	urls, names := p.urls(), splitList(p.Issuer)
	for i, link := range urls {
		known := &issuer{p.Issuer, newKeyring(link, log)}
		if len(names) > 1 && len(urls) > 1 {
			known.names = names[i]
		}
		all = append(all, known)
	}
	return all
}

// origin is the provider that signed a token. It is zero for any other token.
type origin struct {
	provider *issuer
	name     string // see nameFor
}

// maySignInAs reports whether a token of this origin may sign in as the user of an account.
func (s *Service) maySignInAs(from origin, a account.Account) bool {
	switch {
	case from.provider == nil, len(s.issuers) == 1, s.options.Provider.SharedUsers:
		return true
	case a.Issuer == "":
		return s.issuers[0].owns(from.name)
	}
	return from.provider.owns(a.Issuer)
}

// verifyProvided is given the claims as the token has them, which are not to be trusted yet.
func (s *Service) verifyProvided(ctx context.Context, token string, claims jwt.MapClaims) (origin, error) {
	iss, _ := claims["iss"].(string)
	signer, err := s.signerOf(ctx, token, iss)
	if err != nil {
		return origin{}, err
	}
	audiences := s.options.Provider.Audience
	meant := func(audience string) bool { return isListed(audiences, audience) }
	if !acceptsAny(audiences) && !slices.ContainsFunc(audiencesOf(claims), meant) {
		return origin{}, jwt.ErrTokenInvalidAudience
	}
	return origin{signer, signer.nameFor(iss)}, nil
}

// signerOf finds the provider whose keys verify a token, among those that are trusted for its iss.
func (s *Service) signerOf(ctx context.Context, token, iss string) (*issuer, error) {
	trusted := slices.DeleteFunc(slices.Clone(s.issuers), func(i *issuer) bool { return !acceptsAny(i.names) && !isListed(i.names, iss) })
	if len(trusted) > 1 {
		// The keys at hand are tried first, since each wrong provider would fetch its keys again before it refused.
		signed := func(i *issuer) bool { return !isUnverified(i.keys.latest.Load().verify(token)) }
		if at := slices.IndexFunc(trusted, signed); at >= 0 {
			trusted = trusted[at : at+1]
		}
	}
	refusal := jwt.ErrTokenInvalidIssuer
	for _, i := range trusted {
		switch err := i.keys.verify(ctx, token); {
		case !isUnverified(err) && !errors.Is(err, errNoKeys):
			return i, err
		case !errors.Is(refusal, errNoKeys): // the token may be that of a provider that is away
			refusal = err
		}
	}
	return nil, refusal
}

// audiencesOf takes client_id for an aud that is missing, as it is from Amazon Cognito's access tokens.
func audiencesOf(claims jwt.MapClaims) []string {
	if _, given := claims["aud"]; !given {
		client, _ := claims["client_id"].(string)
		return []string{client}
	}
	audiences, _ := claims.GetAudience() // one that is malformed names nobody
	return audiences
}

// verify asks the provider again before it refuses a signature, since the key may be new.
func (k *keyring) verify(ctx context.Context, token string) error {
	began := time.Now()
	for set := k.current(ctx); ; set = k.after(ctx, set) {
		switch err := set.verify(token); {
		case !isUnverified(err):
			return err
		case ctx.Err() != nil:
			return errNoKeys
		case set.asked.Before(began):
		case set.failed && errors.Is(err, jwt.ErrTokenUnverifiable):
			return errNoKeys
		default:
			return err
		}
	}
}

func (set *keySet) verify(token string) error {
	_, err := jwt.Parse(token, set.keysFor, jwt.WithExpirationRequired(), jwt.WithLeeway(clockSkew))
	return err
}

// isUnverified reports whether a token was refused because none of the keys signed it.
func isUnverified(err error) bool {
	return errors.Is(err, jwt.ErrTokenUnverifiable) || errors.Is(err, jwt.ErrTokenSignatureInvalid)
}
