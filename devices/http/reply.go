package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxReply is how much of a reply is read if no setting uses its body.
const maxReply = 64 * devices.KB

// A reply is a partner's answer to one message.
type reply struct {
	*http.Response
	body []byte
	// readErr is the reason why body is incomplete, or nil. It is marked as
	// permanent or unanswered.
	readErr error
	// credential is what the request was authenticated with.
	credential *credential
	// resentAfterNoAnswer is true if an earlier request in this attempt got no answer.
	resentAfterNoAnswer bool
	// input is the reply as jq reads it. It is made on first use.
	input *devices.Message
}

// read reads as much of a response's body as the settings need.
func (s *sender) read(ctx context.Context, response *http.Response) *reply {
	defer response.Body.Close()
	r := &reply{Response: response}
	limit := maxReply
	if s.ReadsReplyBody(response.StatusCode) {
		limit = s.maxBody
	}
	content, err := httpcall.DecodedBody(response)
	if err == nil {
		r.body, err = budget.ReadAll(ctx, content, limit)
	}
	switch {
	case httpcall.IsDecodingError(err):
		r.readErr = devices.Permanent(fmt.Errorf("its reply cannot be unpacked: %w", err))
	case err != nil:
		r.readErr = devices.Unanswered(fmt.Errorf("its reply is incomplete: %w", httpcall.SimplifyError(err)))
	case devices.Size(len(r.body)) > limit:
		r.body = r.body[:limit]
		r.readErr = devices.Permanent(tooLargeError(limit))
	}
	return r
}

type tooLargeError devices.Size

func (e tooLargeError) Error() string {
	return "its reply is over the limit of " + units.FormatSize(devices.Size(e)) + " for a body"
}

func (r *reply) succeeded() bool { return r.StatusCode/100 == 2 }

// redactedPrefix returns the redacted start of the body, which may be shown.
func (r *reply) redactedPrefix() []byte {
	return r.credential.secrets.Bytes(bytes.Clone(r.body[:min(len(r.body), int(maxReply))]))
}

// redactedText is [reply.redactedPrefix] in UTF-8.
func (r *reply) redactedText() []byte {
	text := formats.TextOrBytes(r.body[:min(len(r.body), int(maxReply))], r.charset())
	return r.credential.secrets.Bytes(bytes.Clone(text))
}

// header returns all values of a header as one.
func (r *reply) header(name string) string { return strings.Join(r.Header.Values(name), ", ") }

// mask hides the channel's secrets and the token in a partner's text.
func (s *sender) mask(r *reply, text string) string {
	return s.redact(r.credential.secrets.String(text))
}

// inputOf returns the reply as input for jq. The body and each header go
// through convert.
func (r *reply) inputOf(m *devices.Message, convert func(string) string) *devices.Message {
	headers := make(map[string]string, len(r.Header))
	for name := range r.Header {
		headers[strings.ToLower(name)] = convert(r.header(name))
	}
	return query.Reply(m, devices.Number(strconv.Itoa(r.StatusCode)), headers, []byte(convert(string(r.body))))
}

// maskedInput returns the reply without secrets, for jq whose result is shown.
func (s *sender) maskedInput(r *reply, m *devices.Message) *devices.Message {
	return r.inputOf(m, func(text string) string { return s.mask(r, text) })
}

// evaluate runs jq on the unmasked reply. A jq error quotes the start of a
// value, and redaction would not recognize a secret that is cut short. So if
// there is an error, it runs jq again on the masked reply and returns that
// error instead.
func (s *sender) evaluate(r *reply, m *devices.Message, program devices.Expression, run func(input *devices.Message) error) error {
	if r.readErr != nil {
		return r.readErr
	}
	if query.UsesXPath(program) && r.succeeded() && r.isUnexpectedHTML() {
		return errUnexpectedHTML // XPath would give no error on a well-formed page, only no match
	}
	if r.input == nil {
		r.input = r.inputOf(m, func(text string) string { return text })
	}
	err := run(r.input)
	m.ProgramTime = r.input.ProgramTime
	switch {
	case err == nil, errors.Is(err, query.ErrLimit):
		return err
	case !devices.IsPermanent(err):
		return devices.Unanswered(err) // the fault is in this node, not in the reply
	}
	if err := run(s.maskedInput(r, m)); devices.IsPermanent(err) {
		return err
	}
	return devices.Permanent(errors.New("jq failed on a secret in the reply"))
}
