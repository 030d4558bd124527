package http

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/http/webhook"
)

const (
	defaultHash      = "sha256"
	defaultEncoding  = "hex"
	defaultTolerance = 5 * time.Minute
)

// A Signature says how callers sign their requests: by a named scheme, or with an HMAC of the body in a header.
type Signature struct {
	Scheme     string           `yaml:"scheme" enum:"stripe,slack,standard-webhooks,github" doc:"The sender's signature scheme; for another sender, set header. standard-webhooks also reads Svix's headers, and does not support public-key (v1a) signatures."`
	Secret     []devices.Secret `yaml:"secret" required:"true" single:"true" doc:"The secret that the caller signs with. Of several, any one is enough. For stripe and standard-webhooks it starts with whsec_."`
	OldSecrets []devices.Secret `yaml:"old_secrets" single:"true" doc:"Earlier secrets, which are still accepted during a rotation. Add the new secret, reload, change the sender, and then remove the old one."`
	Tolerance  time.Duration    `yaml:"tolerance" positive:"true" doc:"How far a scheme's timestamp may be from this server's clock. The default is 5m."`
	Header     string           `yaml:"header" doc:"Without a scheme: the header that has an HMAC of the body."`
	Hash       string           `yaml:"hash" enum:"sha1,sha256,sha512" doc:"Without a scheme: the hash function."`
	Encoding   string           `yaml:"encoding" enum:"hex,base64" doc:"Without a scheme: how the signature is written."`
	Prefix     string           `yaml:"prefix" doc:"Without a scheme: what stands before the signature in the header, such as sha256=."`
}

// SetDefaults sets the values of the keys that a file leaves out.
func (s *Signature) SetDefaults() {
	s.Hash = defaultHash
	s.Encoding = defaultEncoding
}

// Validate implements [devices.Validator].
func (s Signature) Validate() []devices.Problem {
	problems := slices.Concat(s.secretProblems(s.Secret, "secret"), s.secretProblems(s.OldSecrets, "old_secrets"))
	if s.Scheme == "" && s.Header == "" {
		return append(problems, devices.Problem{
			Text: "say how callers sign: set scheme to stripe, slack, standard-webhooks or github, or set header for an HMAC of the body",
		})
	}
	problems = append(problems, devices.Require(s.Tolerance == 0 || s.scheme().Timestamped, "this signature covers no timestamp: remove this", "tolerance")...)
	if s.Scheme == "" {
		return append(problems, devices.Require(httpguts.ValidHeaderFieldName(s.Header), notHeaderName, "header")...)
	}
	const fixed = "the scheme decides this: remove it, or remove scheme"
	return slices.Concat(problems,
		devices.Require(s.Header == "", fixed, "header"),
		devices.Require(s.Hash == defaultHash, fixed, "hash"),
		devices.Require(s.Encoding == defaultEncoding, fixed, "encoding"),
		devices.Require(s.Prefix == "", fixed, "prefix"),
	)
}

func (s Signature) secretProblems(secrets []devices.Secret, name string) []devices.Problem {
	var problems []devices.Problem
	for i, secret := range secrets {
		key := []string{name}
		if len(secrets) > 1 {
			key = append(key, strconv.Itoa(i))
		}
		_, err := s.scheme().Key(string(secret))
		if trimmed(secret) == "" {
			problems = append(problems, devices.Problem{Key: key, Text: "anyone can sign with a blank secret: give it a value"})
		} else if err != nil {
			problems = append(problems, devices.Problem{Key: key, Text: err.Error()})
		}
	}
	return problems
}

func (s Signature) scheme() webhook.Scheme {
	if named, ok := webhook.Named(s.Scheme); ok {
		return named
	}
	return webhook.BodyHMAC(s.Header, s.Prefix, s.Hash, s.Encoding)
}

// usesHeader reports whether a header may carry the signature. s may be nil.
func (s *Signature) usesHeader(name string) bool {
	return s != nil && slices.ContainsFunc(s.scheme().Headers, func(own string) bool { return strings.EqualFold(own, name) })
}

// verifier returns nil if s is nil.
func (s *Signature) verifier() (*webhook.Verifier, error) {
	if s == nil {
		return nil, nil
	}
	v := &webhook.Verifier{Scheme: s.scheme(), Tolerance: cmp.Or(s.Tolerance, defaultTolerance)}
	for _, secret := range slices.Concat(s.Secret, s.OldSecrets) {
		key, err := v.Scheme.Key(string(secret))
		if err != nil {
			return nil, err
		}
		v.Keys = append(v.Keys, key)
	}
	return v, nil
}
