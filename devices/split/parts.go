package split

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/format/jsonformat"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

// bodies reads the content from its start, and yields the text of each part. A text is valid only until the next one.
type bodies func(context.Context) iter.Seq2[[]byte, error]

func (s *split) bodiesOf(ctx context.Context, m *devices.Message, content *io.SectionReader) (bodies, error) {
	charset := cmp.Or(s.Charset, m.Charset())
	if s.computesItems {
		return s.computedItems(ctx, m, charset)
	}
	in, err := formats.NewInput(content, charset)
	return func(ctx context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			for body, err := range s.format().Split(ctx, in, s.options) {
				if !yield(body, s.explain(err)) {
					return
				}
			}
		}
	}, devices.Permanent(err)
}

// explain marks an error of the content as permanent.
func (s *split) explain(err error) error {
	if notArray, ok := errors.AsType[jsonformat.NotArrayError](err); ok {
		return s.notArrayError(notArray.Type)
	}
	return devices.Permanent(err)
}

// notArrayError names the type of what items gave. The value is not quoted, because it may be the whole body.
func (s *split) notArrayError(kind string) error {
	switch kind {
	case "":
		kind = "nothing"
	case "null":
	case "object", "array":
		kind = "an " + kind
	default:
		kind = "a " + kind
	}
	return devices.Permanent(fmt.Errorf("items must give an array, but %s gave %s", cmp.Or(s.Items, s.identity), kind))
}

// computedItems runs items on the whole body, or on the whole file.
func (s *split) computedItems(ctx context.Context, m *devices.Message, charset string) (bodies, error) {
	whole := *m
	if m.File != nil {
		body, err := s.readFile(ctx, m.File)
		if err != nil {
			return nil, err
		}
		whole.SetBytes(body)
	}
	if charset != "" {
		whole.SetMeta(devices.CharsetEntry, devices.Text(charset))
	}
	array, err := query.Elements(ctx, s.Items, &whole)
	m.ProgramTime = whole.ProgramTime
	if err != nil {
		return nil, fmt.Errorf("items: %w", err)
	}
	if array.Type != "array" {
		return nil, cmp.Or(devices.Permanent(formats.JSONSyntaxError(&whole)), s.notArrayError(array.Type))
	}
	return func(context.Context) iter.Seq2[[]byte, error] {
		return func(yield func([]byte, error) bool) {
			array.Bodies(func(body []byte) bool { return yield(body, nil) })
		}
	}, nil
}

func (s *split) readFile(ctx context.Context, file *io.SectionReader) ([]byte, error) {
	if limit := s.options.MaxPart; devices.Size(file.Size()) > limit {
		const text = "the file is larger than %s, which is the server's --max-body; to read it in pieces, make items a plain path such as .orders"
		return nil, devices.Permanent(fmt.Errorf(text, units.FormatSize(limit)))
	}
	return budget.ReadAll(ctx, io.NewSectionReader(file, 0, file.Size()), s.options.MaxPart)
}

// finish returns the body of a part, in memory of its own.
func (s *split) finish(ctx context.Context, text []byte) ([]byte, error) {
	switch {
	case s.computesItems:
		return text, nil
	case s.By != byJSON:
		return bytes.Clone(text), nil
	}
	reserved := budget.Reserved(ctx)
	value, ok, err := s.identity.Value(ctx, devices.NewMessage(text))
	budget.Return(ctx, budget.Reserved(ctx)-reserved)
	if !ok {
		return []byte("null"), err
	}
	return []byte(value.Data), err
}
