package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/httpcall"
	"github.com/sluice-engine/sluice/internal/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// maxReply is how much is read of a reply that no setting uses.
const maxReply = 64 * devices.KB

// A reply is a partner's answer to one message.
type reply struct {
	*http.Response
	body []byte
	// fault says why body is not the whole of it. It is permanent or unanswered.
	fault error
	// signIn is what the request was signed in with.
	signIn *credential
	// repeated says that an earlier send in this try got no answer.
	repeated bool
	// input is the reply as jq reads it. It is made on first use.
	input *devices.Message
}

// read takes in as much of a response's body as the settings need.
func (s *sender) read(ctx context.Context, response *http.Response) *reply {
	defer response.Body.Close()
	r := &reply{Response: response}
	limit := maxReply
	if s.ReadsReplyBody(response.StatusCode) {
		limit = s.maxBody
	}
	content, err := httpcall.Content(response)
	if err == nil {
		r.body, err = budget.ReadAll(ctx, content, limit)
	}
	switch {
	case httpcall.IsUnpackingError(err):
		r.fault = devices.Permanent(fmt.Errorf("its reply cannot be unpacked: %w", err))
	case err != nil:
		r.fault = devices.Unanswered(fmt.Errorf("its reply broke off: %w", httpcall.Plainly(err)))
	case devices.Size(len(r.body)) > limit:
		r.body = r.body[:limit]
		r.fault = devices.Permanent(tooLargeError(limit))
	}
	return r
}

type tooLargeError devices.Size

func (e tooLargeError) Error() string {
	return "its reply is over the limit of " + units.FormatSize(devices.Size(e)) + " for a body"
}

func (r *reply) succeeded() bool { return r.StatusCode/100 == 2 }

// start returns the part of the body that may be shown.
func (r *reply) start() []byte {
	return r.signIn.secrets.Bytes(bytes.Clone(r.body[:min(len(r.body), int(maxReply))]))
}

// header returns all values of a header as one.
func (r *reply) header(name string) string { return strings.Join(r.Header.Values(name), ", ") }

// mask hides the channel's secrets and the token in a partner's text.
func (s *sender) mask(r *reply, text string) string { return s.redact(r.signIn.secrets.String(text)) }

// inputOf returns the reply as jq reads it, with each of its texts put through convert.
func (r *reply) inputOf(m *devices.Message, convert func(string) string) *devices.Message {
	headers := make(map[string]string, len(r.Header))
	for name := range r.Header {
		headers[strings.ToLower(name)] = convert(r.header(name))
	}
	return query.Reply(m, r.StatusCode, headers, []byte(convert(string(r.body))))
}

// maskedInput returns the reply without secrets, for jq whose result is shown.
func (s *sender) maskedInput(r *reply, m *devices.Message) *devices.Message {
	return r.inputOf(m, func(text string) string { return s.mask(r, text) })
}

// evaluate runs jq on the exact reply. An error of jq quotes the start of a value,
// which masking would miss, so the error is taken from a second run on the masked reply.
func (s *sender) evaluate(r *reply, m *devices.Message, program devices.Expression, run func(input *devices.Message) error) error {
	if r.fault != nil {
		return r.fault
	}
	if query.UsesXPath(program) && r.succeeded() && r.isPage() {
		return errPage // a page that is well formed would give no error, only no match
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
		return devices.Unanswered(err) // the node has failed to read the answer
	}
	if err := run(s.maskedInput(r, m)); devices.IsPermanent(err) {
		return err
	}
	return devices.Permanent(errors.New("jq failed on a secret in the reply"))
}
