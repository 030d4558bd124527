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

	"github.com/sluice-engine/sluice/engine/archive"
)

type exportCommand struct {
	Queue  queueName `arg:"" help:"The queue, as CHANNEL/QUEUE."`
	Output string    `short:"o" placeholder:"PATH" help:"The file to write. It appears only when it is complete, and only you can read it. The default is standard output."`
	Format string    `placeholder:"FORMAT" help:"jsonl, or csv for the list without bodies. By default it is csv if the file's name ends in .csv."`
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
	namedCSV := c.Format == "" && strings.EqualFold(filepath.Ext(c.Output), ".csv")
	if strings.EqualFold(c.Format, "csv") || namedCSV {
		format = "csv"
	}
	query.Set("format", cmp.Or(c.Format, format))
	query["id"] = c.ID
	return c.connect(func(ctx context.Context, api *client) error {
		var count, withheld int64
		err := writeAtomically(c.Output, p.stdout, func(out io.Writer) error {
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
				return fmt.Errorf("the export was interrupted after %s: %w", countMessages(count), cmp.Or(context.Cause(ctx), err))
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

// copyLines copies an export and checks its closing line, because a proxy may make a truncated response look
// complete.
func copyLines(out io.Writer, in io.Reader, counted func(int64)) (withheld int64, err error) {
	const tailSize = 128
	var lines int64
	var tail []byte
	_, err = io.Copy(out, io.TeeReader(in, watcher(func(p []byte) {
		lines += int64(bytes.Count(p, []byte("\n")))
		tail = append(tail[max(0, len(tail)-tailSize):], p[max(0, len(p)-tailSize):]...)
		counted(max(0, lines-2))
	})))
	if err != nil {
		return 0, err
	}
	var closing archive.Closing
	last := tail[bytes.LastIndexByte(bytes.TrimSuffix(tail, []byte("\n")), '\n')+1:]
	err = json.Unmarshal(last, &closing)
	if err != nil || !closing.End || closing.Messages != lines-2 {
		return 0, errors.New("its closing line is missing")
	}
	return closing.Withheld, nil
}

func copyCSV(out io.Writer, in io.Reader, counted func(int64)) error {
	rows := csv.NewReader(io.TeeReader(in, out))
	for n := int64(0); ; n++ {
		_, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		counted(n)
	}
}

// writeAtomically gives a file its name only after write has succeeded. Only its owner may read it.
func writeAtomically(path string, stdout io.Writer, write func(io.Writer) error) error {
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
	err = write(file)
	if err == nil {
		err = file.Sync()
	}
	err = cmp.Or(err, file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
