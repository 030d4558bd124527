// Package split has the device that makes a message from each part of a body or a file.
package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"strconv"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/budget"
	"github.com/sluice-engine/sluice/internal/format"
	"github.com/sluice-engine/sluice/internal/format/formats"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
	"github.com/sluice-engine/sluice/internal/units"
)

type split struct {
	Config
	options format.Options
	// identity writes a JSON element as jq does.
	identity devices.Expression
	// computesItems is true if items is more than a path, and so needs the whole body.
	computesItems bool
}

func open(c Config, env devices.Env) (_ devices.Expander, err error) {
	limits := query.Limits{Depth: cmp.Or(env.MaxDepth, query.DefaultLimits().Depth)}
	s := &split{Config: c}
	s.options = format.Options{ReadSettings: c.ReadSettings, Namespaces: env.Namespaces, MaxPart: env.MaxBody, Depth: limits.Depth}
	s.identity, err = query.Compile(".", limits)
	if c.Items != nil {
		keys, isPath := query.BodyPath(c.Items)
		s.options.Items = keys
		s.computesItems = !isPath
	}
	return s, err
}

// Expand implements [devices.Expander].
func (s *split) Expand(ctx context.Context, m *devices.Message, emit devices.Emit) devices.Result {
	// A reader may hold one part, which may be as large as the body.
	if err := budget.Reserve(ctx, devices.Size(len(m.Body()))); err != nil {
		return devices.Fail(err)
	}
	parts, result := s.check(ctx, m, formats.Section(m.Body()))
	if result.Outcome != devices.Passed {
		return result
	}
	for part, err := range parts.From(ctx, 0) {
		if err == nil {
			err = emit(ctx, part)[0].Err
		}
		if err != nil {
			return devices.Fail(err)
		}
	}
	return result
}

// Stream implements [devices.Streamer].
func (s *split) Stream(ctx context.Context, m *devices.Message) (devices.Parts, devices.Result) {
	return s.check(ctx, m, m.File)
}

// check reads all of the content once, so that it gives either all of its parts or none.
func (s *split) check(ctx context.Context, m *devices.Message, content *io.SectionReader) (devices.Parts, devices.Result) {
	bodies, err := s.bodiesOf(ctx, m, content)
	if err != nil {
		return devices.Parts{}, devices.Fail(err)
	}
	count := 0
	var total devices.Size
	for body, err := range bodies(ctx) {
		count++
		total += devices.Size(len(body))
		if err := cmp.Or(ctx.Err(), err, s.checkSize(count, devices.Size(len(body)), total-maxGrowth*devices.Size(content.Size()))); err != nil {
			return devices.Parts{}, devices.Fail(err)
		}
	}
	if count == 0 {
		return devices.Parts{}, devices.Filter(s.emptyReason())
	}
	from := func(ctx context.Context, first int) iter.Seq2[*devices.Message, error] {
		return s.messages(ctx, m, bodies, s.charsetOfParts(m, content), first, count)
	}
	return devices.Parts{Count: count, From: from}, devices.Pass()
}

// maxGrowth limits how many times larger than the content its parts may be together. Each row repeats the names
// of the columns, and each XML element the namespaces, so a small file could otherwise fill the database.
const maxGrowth = 1000

// checkSize checks the part with a number, counted from 1. excess is by how much the parts so far exceed [maxGrowth].
func (s *split) checkSize(number int, size, excess devices.Size) error {
	limit := s.options.MaxPart
	switch {
	case size > limit:
		return devices.Permanent(fmt.Errorf("part %d is larger than %s, which is the server's --max-body", number, units.FormatSize(limit)))
	case excess > 2*limit:
		return devices.Permanent(fmt.Errorf("the parts together are more than %d times as large as their source", maxGrowth))
	}
	return nil
}

func (s *split) emptyReason() string {
	reason := "nothing to split: " + s.format().NoParts
	if s.SkipFirstRows > 0 || s.SkipLastRows > 0 {
		reason += ", except the skipped ones"
	}
	return reason
}

// charsetOfParts returns "" if each part is to declare its own charset.
func (s *split) charsetOfParts(m *devices.Message, content *io.SectionReader) string {
	if !s.format().SplitsBytes {
		return "UTF-8"
	}
	stated := cmp.Or(s.Charset, m.Charset())
	in, err := formats.NewInput(content, stated)
	if err != nil || in.GivesUTF8Parts() {
		return "UTF-8"
	}
	return stated
}

var errChanged = devices.Permanent(errors.New("the content changed while it was being read"))

// messages yields the parts from the index first on. Each is built only when it is needed.
func (s *split) messages(ctx context.Context, parent *devices.Message, bodies bodies, charset string, first, count int) iter.Seq2[*devices.Message, error] {
	return format.UntilError(func(yield func(*devices.Message) bool) error {
		shared := formats.WithoutCharset(parent.Meta, 2)
		shared["split_count"] = devices.Number(strconv.Itoa(count))
		index := -1
		for body, err := range bodies(ctx) {
			index++
			if err == nil && index == count {
				err = errChanged
			}
			if err := cmp.Or(ctx.Err(), err); err != nil {
				return err
			}
			if index < first {
				continue
			}
			body, err = s.finish(ctx, body)
			if err != nil {
				return fmt.Errorf("part %d: %w", index, err)
			}
			part := &devices.Message{Meta: maps.Clone(shared)}
			part.Meta["split_index"] = devices.Number(strconv.Itoa(index))
			part.SetBody(body)
			formats.KeepCharset(part, charset)
			if !yield(part) {
				return nil
			}
		}
		if index+1 < count {
			return errChanged
		}
		return nil
	})
}
