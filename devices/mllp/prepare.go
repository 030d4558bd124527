package mllp

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/sluice-engine/sluice/internal/format/charset"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/hl7"
	"github.com/sluice-engine/sluice/internal/network/mllpwire"
)

// prepare returns the bytes to put in a frame, and the message that they are. stated is the body's charset, and wanted
// is the one to send in. Both may be empty. Unless the charset must change, only the ends of the segments do.
func prepare(body []byte, stated, wanted string) ([]byte, *hl7.Message, error) {
	if name := cmp.Or(wanted, formats.MisdeclaredAs(body, stated)); name != "" {
		to, err := charset.Lookup(name)
		if err == nil {
			body, err = formats.Convert(body, stated, to)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("charset: %w", err)
		}
		stated = name
	}
	in, err := formats.CharsetOf(body, stated)
	if err != nil {
		return nil, nil, err
	}
	parsed, err := hl7.Parse(body, in)
	if err != nil {
		return nil, nil, fmt.Errorf("the body is not HL7: %w", err)
	}
	if parsed.IsBatch() {
		return nil, nil, hl7.ErrBatch
	}
	message, err := parsed.ForSending()
	if err == nil && mllpwire.HasFramingByte(message) {
		err = errors.New("the body has the byte 0x0B or 0x1C, which MLLP uses for its frames; remove it with a transform")
	}
	return message, parsed, err
}
