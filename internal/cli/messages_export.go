package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/sluice-engine/sluice/internal/archive"
)

type exportCommand struct {
	Queue  queueName `arg:"" help:"The queue, as CHANNEL/QUEUE."`
	Output string    `short:"o" placeholder:"PATH" help:"The file to write, which appears only when it is whole. By default, standard output."`
	Format string    `placeholder:"FORMAT" help:"jsonl, or csv for the list without bodies. By default it is csv if the file's name ends so."`
	ID     []string  `name:"id" sep:"none" help:"Export this message, and use no filter. Repeat it for more."`
	filterFlags
	serverFlags
}

func (c *exportCommand) Run(p *process) error {
	query, err := c.query()
	if err != nil {
		return err
	}
	format := "jsonl"
	if strings.EqualFold(c.Format, "csv") || c.Format == "" && strings.EqualFold(filepath.Ext(c.Output), ".csv") {
		format = "csv"
	}
	query["format"], query["id"] = []string{cmp.Or(c.Format, format)}, c.ID
	return c.connect(func(ctx context.Context, api *client) error {
		var count, withheld int64
		err := writeWhole(c.Output, p.stdout, func(out io.Writer) error {
			response, err := api.send(ctx, c.Queue.path()+"/export?"+query.Encode(), nil, nil)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			expected, _ := strconv.ParseInt(response.Header.Get("Sluice-Expected-Messages"), 10, 64) // the server may not know
			bar := newProgress(p.stderr)
			defer bar.end()
			if isTerminal(out) {
				bar.end() // it would be drawn among the messages
			}
			counted := func(n int64) {
				count = n
				bar.show(n, expected, countMessages(n)+" exported")
			}
			if format == "csv" {
				err = copyCSV(out, response.Body, counted)
			} else {
				withheld, err = copyLines(out, response.Body, counted)
			}
			if err != nil {
				return fmt.Errorf("the export broke off after %s: %w", countMessages(count), cmp.Or(context.Cause(ctx), err))
			}
			return nil
		})
		if err == nil {
			fmt.Fprintf(p.stderr, "Exported %s.\n", countMessages(count))
		}
		if err == nil && withheld > 0 {
			return fmt.Errorf("the export lacks the body of %s: only an administrator can export a restricted one", countMessages(withheld))
		}
		return err
	})
}

// copyLines looks for the closing line too, since a proxy may end a broken answer as if it were whole.
func copyLines(out io.Writer, in io.Reader, counted func(int64)) (withheld int64, err error) {
	const kept = 128
	var lines int64
	var tail []byte
	_, err = io.Copy(out, io.TeeReader(in, watcher(func(p []byte) {
		lines, tail = lines+int64(bytes.Count(p, []byte("\n"))), append(tail[max(0, len(tail)-kept):], p[max(0, len(p)-kept):]...)
		counted(max(0, lines-2))
	})))
	if err != nil {
		return 0, err
	}
	var closing archive.Closing
	last := tail[bytes.LastIndexByte(bytes.TrimSuffix(tail, []byte("\n")), '\n')+1:]
	if json.Unmarshal(last, &closing) != nil || !closing.End || closing.Messages != lines-2 {
		return 0, errors.New("its closing line is missing")
	}
	return closing.Withheld, nil
}

func copyCSV(out io.Writer, in io.Reader, counted func(int64)) error {
	rows := csv.NewReader(io.TeeReader(in, out))
	for n := int64(0); ; n++ {
		if _, err := rows.Read(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		counted(n)
	}
}

// writeWhole gives a file its name only once write has succeeded. Only its owner may read it.
func writeWhole(path string, stdout io.Writer, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(stdout)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is a folder, a link or a device; name a file, or leave out --output and redirect", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".sluice-export-*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err = write(file); err == nil {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
