package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// A fileCase is a format of file whose rows take about 200 bytes.
type fileCase struct {
	name, split string
	// row has the verbs for a number, a customer, a price and a note of noteSize bytes.
	head, row, tail string
	noteSize        int
}

func fileCases() []fileCase {
	return []fileCase{
		{"csv", "by: csv", "id,customer,city,price,note\n", "%08d,c-%05d,Köln,%05d,\"%s, paid\"\n", "", 164},
		{
			"xml", "by: xml, element: order", `<orders xmlns="urn:shop">` + "\n",
			`<order id="%08d"><customer>c-%05d</customer><city>Köln</city><price>%05d</price><note>%s</note></order>` + "\n", "</orders>\n", 90,
		},
	}
}

// benchFiles loads a file of a million rows and one of a tenth of that, and compares with the intake of batches of such rows.
func benchFiles(ctx context.Context, r *rig) error {
	n := r.count(1_000_000)
	all := []measurement{onNewSubject("batch_intake", sluiceOpener(r, channelSpec{queue: batchMode, corpus: newCorpus(200)}), subject.intake, n)}
	for _, c := range fileCases() {
		all = append(all, c.measurement(r, c.name, n), c.measurement(r, c.name+"_tenth", n/10))
	}
	rates, err := r.runRounds(ctx, "files", r.report.Rates, all...)
	if err != nil {
		return err
	}
	for _, c := range fileCases() {
		r.report.compare(c.name+"_vs_batch_intake", rates[c.name], rates["batch_intake"])
		r.report.Ratios[c.name+"_time_for_ten_times_the_rows"] = 10 * ratio(rates[c.name+"_tenth"], rates[c.name])
		if err := r.measurePeak(ctx, c.name); err != nil {
			return err
		}
	}
	return nil
}

// measurement times the storing of all rows. As in the intake of batches, the queue is paused.
func (c fileCase) measurement(r *rig, name string, n int) measurement {
	return measurement{name, func(ctx context.Context) (float64, error) {
		url, err := r.database(ctx)
		if err != nil {
			return 0, err
		}
		s, err := c.prepare(ctx, r, url, n)
		if err == nil {
			err = s.queues[0].Pause(ctx, "bench", "")
		}
		if err != nil {
			return 0, err
		}
		perSecond, err := rate(n, func() error { return s.load(ctx) })
		return perSecond, errors.Join(err, s.checkLoaded(ctx, n))
	}}
}

// prepare writes a file, and starts a channel for it. The queue has its default settings.
func (c fileCase) prepare(ctx context.Context, r *rig, url string, n int) (*sluice, error) {
	folder, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return nil, err
	}
	r.onCleanup(func() error { return os.RemoveAll(folder) })
	// A marker saves the wait for the file to settle, which is no part of the load.
	source := fmt.Sprintf("type: file-read, folder: '%s', marker: .ok, poll: 10ms}\n- {name: rows, type: split, %s", folder, c.split)
	s, err := startSluice(ctx, r, url, channelSpec{source: source, queue: regularMode, devices: "\n"})
	if err != nil {
		return nil, err
	}
	loader := s.system.(*sluice)
	loader.file = filepath.Join(folder, "orders."+c.name)
	file, err := os.Create(loader.file)
	if err != nil {
		return nil, err
	}
	return loader, errors.Join(c.write(file, n), file.Sync(), file.Close(), loader.start(ctx))
}

func (c fileCase) write(file io.Writer, n int) error {
	random := rand.New(rand.NewPCG(1, 2))
	out := bufio.NewWriter(file)
	fmt.Fprint(out, c.head)
	for i := range n {
		note := strings.Repeat(fmt.Sprintf("%015x ", random.Uint64()>>4), c.noteSize/16+1)
		fmt.Fprintf(out, c.row, i, random.IntN(50_000), random.IntN(100_000), note[:c.noteSize])
	}
	fmt.Fprint(out, c.tail)
	return out.Flush()
}

// load marks the file as complete, and waits until it has been moved to done.
func (s *sluice) load(ctx context.Context) error {
	if err := os.WriteFile(s.file+".ok", nil, 0o600); err != nil {
		return err
	}
	done := filepath.Join(filepath.Dir(s.file), "done", filepath.Base(s.file))
	return waitUntil(ctx, func() (bool, error) {
		_, missing := os.Stat(done)
		return missing == nil, nil
	})
}

func (s *sluice) checkLoaded(ctx context.Context, n int) error {
	files, err := s.queues[0].Files(ctx, 1)
	if err == nil && (len(files) != 1 || files[0].Stored != int64(n)) {
		return fmt.Errorf("the file of %d rows was stored as %+v", n, files)
	}
	return err
}
