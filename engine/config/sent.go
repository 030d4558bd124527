package config

import (
	"context"
	"errors"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/query"
	"github.com/sluice-engine/sluice/internal/redact"
)

// The values of a setting's jq tag. [devices.Kind] describes them.
const (
	jqOnReply = "reply"
	jqSent    = "sent"
)

// asCredential returns a program whose secrets count as credentials, like one in a header.
// ok is false if the program computes with a secret, so that masking could miss the result.
func (d *decoder) asCredential(program devices.Expression, filled text, s setting) (_ devices.Expression, ok bool) {
	pieces := slices.Clone(filled)
	for i, p := range pieces {
		if p.secret {
			pieces[i].value = redact.Mask
		}
	}
	source := sourceOf(pieces, s)
	masked, err := source.Expression(d.Limits)
	if err != nil || !source.CopiesVerbatim(redact.Mask) {
		return program, false
	}
	return maskedErrors{program, masked}, true
}

// maskedErrors is a program with a secret. An error of jq quotes the start of a value, which
// masking would miss, so the error is taken from a copy of the program that has no secret.
type maskedErrors struct {
	devices.Expression
	masked devices.Expression
}

func (e maskedErrors) Value(ctx context.Context, m *devices.Message) (devices.Value, bool, error) {
	value, ok, err := e.Expression.Value(ctx, m)
	if !devices.IsPermanent(err) || errors.Is(err, query.ErrLimit) {
		return value, ok, err
	}
	_, _, err = e.masked.Value(ctx, m)
	if err == nil {
		err = devices.Permanent(errors.New("jq failed on the value of a secret"))
	}
	return devices.Value{}, false, err
}
