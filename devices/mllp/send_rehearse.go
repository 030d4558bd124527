package mllp

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/format/hl7"
)

// Rehearse implements [devices.Rehearser]. It reads no certificate.
func (c SendConfig) Rehearse(env devices.Env, outside devices.Outside) (any, error) {
	return &sender{c, standIn{outside, c.Describe()}, env.Redact}, nil
}

// A standIn is the transport of a rehearsal, which connects to nothing.
type standIn struct {
	outside devices.Outside
	target  string
}

// exchange answers AA unless the stand-in says otherwise. Its body is a whole reply, or a code and a text, as in
// "AR: busy". A refusal is an AE. MSA-2 is not checked, so that one reply serves for any message.
func (s standIn) exchange(ctx context.Context, r request) (*reply, error) {
	answer := s.outside(ctx, devices.Sending{Target: s.target, Body: r.message, Charset: r.parsed.Charset().String()})
	code, text, _ := strings.Cut(strings.TrimSpace(string(answer.Body)), ":")
	switch {
	case answer.Outage != "":
		return nil, outage{errors.New(answer.Outage)}
	case answer.Refusal != "":
		code = string(hl7.ApplicationError)
		text = answer.Refusal
	case slices.Contains(hl7.Codes(), hl7.Code(code)):
	case len(answer.Body) > 0:
		found, err := parseReply(answer.Body)
		return found, devices.Unanswered(err)
	case answer.Status >= doubtful:
		code = string(hl7.ApplicationReject)
	case answer.Status >= refused:
		code = string(hl7.ApplicationError)
	case r.isOneWay:
		return nil, nil
	default:
		code = string(hl7.ApplicationAccept)
	}
	// The time and the control id are constant, so that a test can expect the reply.
	return parseReply(r.parsed.AckWithID("1", hl7.Code(code), strings.TrimSpace(text), time.Unix(0, 0)))
}

func (standIn) Close() error { return nil }
