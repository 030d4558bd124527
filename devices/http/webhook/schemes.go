package webhook

import (
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"net/http"
	"net/url"
	"strings"
)

const (
	stripeHeader   = "Stripe-Signature"
	slackHeader    = "X-Slack-Signature"
	githubHeader   = "X-Hub-Signature-256"
	standardHeader = "Webhook-Signature"
	svixHeader     = "Svix-Signature"
)

// Named returns a sender's scheme by its name in channel files.
func Named(name string) (Scheme, bool) {
	s := Scheme{hash: sha256.New, key: textKey, Timestamped: true}
	switch name {
	case "stripe":
		s.Headers = []string{stripeHeader}
		s.parse = parseStripe
		s.inspect = inspectStripe
	case "slack":
		s.Headers = []string{slackHeader}
		s.parse = parseSlack
		s.inspect = inspectSlack
		s.EmptyReply = true
	case "standard-webhooks":
		s.Headers = []string{standardHeader, svixHeader}
		s.parse = parseStandard
		s.key = standardKey
	case "github":
		s.Headers = []string{githubHeader}
		s.parse = parseGitHub
		s.Timestamped = false
	default:
		return Scheme{}, false
	}
	return s, true
}

// BodyHMAC returns the scheme of a sender that puts an HMAC of the body in a header, after a prefix.
// hashName is sha1, sha256 or sha512, and encoding is hex or base64.
func BodyHMAC(headerName, prefix, hashName, encoding string) Scheme {
	hashes := map[string]func() hash.Hash{"sha1": sha1.New, "sha256": sha256.New, "sha512": sha512.New}
	decode := hex.DecodeString
	if encoding == "base64" {
		decode = base64.StdEncoding.DecodeString
	}
	return Scheme{
		Headers: []string{headerName},
		hash:    hashes[hashName],
		key:     func(secret string) ([]byte, error) { return []byte(secret), nil },
		parse: func(header http.Header) (signedHeaders, error) {
			c := signedHeaders{signatures: decodeAll(header.Values(headerName), prefix, decode)}
			return c, c.requireSignature(headerName, prefix+strings.ToUpper(encoding))
		},
	}
}

// textKey uses a secret as it is written, without a final line break. A whsec_
// prefix stays part of the key.
func textKey(secret string) ([]byte, error) {
	return []byte(strings.TrimRight(secret, "\r\n")), nil
}

func standardKey(secret string) ([]byte, error) {
	secret = strings.TrimSpace(secret)
	if strings.HasPrefix(secret, "whpk_") {
		return nil, errors.New("this is a public key, and v1a signatures are not supported: give the whsec_ secret")
	}
	encoded := strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "=")
	key, err := base64.RawStdEncoding.DecodeString(encoded)
	if err != nil || len(key) == 0 {
		return nil, errors.New("a Standard Webhooks secret is whsec_ and then base64: copy all of it, or encode a sender's plain secret in base64")
	}
	return key, nil
}

func parseStripe(header http.Header) (signedHeaders, error) {
	items := strings.Split(strings.Join(header.Values(stripeHeader), ","), ",")
	c := signedHeaders{signatures: decodeAll(items, "v1=", hex.DecodeString)}
	for _, item := range items {
		if timestamp, found := strings.CutPrefix(strings.TrimSpace(item), "t="); found {
			c.timestamp = timestamp
		}
	}
	c.prefix = c.timestamp + "."
	return c, c.requireSignature(stripeHeader, "t=SECONDS,v1=HEX")
}

func inspectStripe(body []byte) Delivery {
	return Delivery{ID: fieldsOf(body).text("id"), Origin: "stripe event"}
}

// fields are the top-level fields of a JSON body. It is a map because a struct
// would match their names in any letter case.
type fields map[string]json.RawMessage

func fieldsOf(body []byte) (f fields) {
	_ = json.Unmarshal(body, &f) // a body of another form has no fields
	return f
}

// text is empty unless the field is a string.
func (f fields) text(name string) (text string) {
	_ = json.Unmarshal(f[name], &text)
	return text
}

func parseSlack(header http.Header) (signedHeaders, error) {
	c := signedHeaders{
		signatures: decodeAll(header.Values(slackHeader), "v0=", hex.DecodeString),
		timestamp:  header.Get("X-Slack-Request-Timestamp"),
	}
	c.prefix = "v0:" + c.timestamp + ":"
	return c, c.requireSignature(slackHeader, "v0=HEX")
}

// inspectSlack looks only at the body, because Content-Type is not signed.
func inspectSlack(body []byte) Delivery {
	if !json.Valid(body) {
		// Slash commands and interactions are forms, and have no id.
		form, _ := url.ParseQuery(string(body)) // it returns the fields that it could read
		return Delivery{Handshake: form.Get("ssl_check") == "1"}
	}
	event := fieldsOf(body)
	if event.text("type") == "url_verification" {
		return Delivery{Handshake: true, Reply: event.text("challenge")}
	}
	return Delivery{ID: event.text("event_id"), Origin: "slack event"}
}

// parseStandard also accepts Svix's names for the three headers.
func parseStandard(header http.Header) (signedHeaders, error) {
	family := "Webhook"
	if header.Get(standardHeader) == "" && header.Get(svixHeader) != "" {
		family = "Svix"
	}
	items := strings.Fields(strings.Join(header.Values(family+"-Signature"), " "))
	c := signedHeaders{
		signatures: decodeAll(items, "v1,", base64.StdEncoding.DecodeString),
		timestamp:  header.Get(family + "-Timestamp"),
		id:         header.Get(family + "-Id"),
		origin:     "webhook-id",
	}
	c.prefix = c.id + "." + c.timestamp + "."
	if err := c.requireSignature(family+"-Signature", "v1,BASE64"); err != nil {
		return c, err
	}
	if c.id == "" {
		return c, fmt.Errorf("the header %s-Id is missing", family)
	}
	return c, nil
}

func parseGitHub(header http.Header) (signedHeaders, error) {
	c := signedHeaders{
		signatures: decodeAll(header.Values(githubHeader), "sha256=", hex.DecodeString),
		id:         header.Get("X-GitHub-Delivery"),
		// id_header gives the same origin, so a channel that switches to this
		// scheme keeps its remembered ids.
		origin: "x-github-delivery",
	}
	return c, c.requireSignature(githubHeader, "sha256=HEX")
}

// decodeAll returns the signatures among items. It skips those of other versions, which have another prefix.
func decodeAll(items []string, prefix string, decode func(string) ([]byte, error)) [][]byte {
	var signatures [][]byte
	for _, item := range items {
		text, found := strings.CutPrefix(strings.TrimSpace(item), prefix)
		if !found {
			continue
		}
		signature, err := decode(text)
		if err == nil && len(signature) > 0 {
			signatures = append(signatures, signature)
		}
	}
	return signatures
}

func (c signedHeaders) requireSignature(headerName, form string) error {
	if len(c.signatures) == 0 {
		return fmt.Errorf("the header %s must hold the signature as %s", headerName, form)
	}
	return nil
}
