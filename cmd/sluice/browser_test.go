//go:build browser

// The tests with this tag use the demo's console in headless Chromium. With
// SLUICE_TEST_SCREENSHOTS set to a folder, they save screenshots of its pages there. With
// SLUICE_TEST_NGINX set to nginx's program, they reach it through nginx, with TLS and under a base path.

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/enginetest"
)

const wide, narrow = 1360, 400

// A browser is a tab that is signed in to a demo of its own. Any script error, or
// violation of the content security policy, fails the test.
type browser struct {
	*process
	// url is where the browser finds the console. The process's own url bypasses any proxy.
	url string
	tab context.Context
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	p := start(t, nil, "demo", "--listen", "127.0.0.1:0", "--data", dataFolder(t)).awaitURL()
	b := attach(t, p)
	b.openPrintedLink()
	return b
}

// openPrintedLink opens the sign-in or set-up link that the server has printed.
func (b *browser) openPrintedLink() {
	b.t.Helper()
	link := regexp.MustCompile(`http://\S+`).FindString(b.stdout.String())
	path, found := strings.CutPrefix(link, b.process.url)
	if !found {
		b.t.Fatalf("the link %s is not under %s", link, b.process.url)
	}
	b.open(path)
}

// attach opens a tab for any server, without signing in.
func attach(t *testing.T, p *process) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox,
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	address := p.url
	if basePath() != "" {
		address = startNginx(t, p, certtest.New(t))
		options = append(options, chromedp.IgnoreCertErrors)
	}
	program, end := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(program)
	if err := chromedp.Do(tab, chromedp.EmulateViewport(wide, 900)); err != nil {
		t.Fatalf("cannot start Chromium: %v", err)
	}
	messages := chromedp.Console(tab)
	consoleClosed := make(chan struct{})
	go func() {
		defer close(consoleClosed)
		for m, err := range messages {
			// The test itself checks a page that answers with an error status.
			bad := m.Type == chromedp.ConsoleError || m.Type == chromedp.ConsoleException
			if err == nil && bad && !strings.Contains(m.Text, "Failed to load resource") {
				t.Errorf("the browser logged %q at %s:%d", m.Text, m.URL, m.Line)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		end()
		<-consoleClosed
	})
	return &browser{process: p, url: address, tab: tab}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	evaluate(b, chromedp.Steps(steps...))
}

func evaluate[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatalf("%v; the page says:\n%.3000s", err, b.text("body"))
	}
	return result
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.url + path))
}

// text is what the first element that matches a CSS selector shows. It is empty if none does, or between pages.
func (b *browser) text(selector string) string {
	ctx, cancel := context.WithTimeout(b.tab, 10*time.Second)
	defer cancel()
	text, _ := chromedp.Run(ctx, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector)))
	return text
}

// see waits until an element shows text that matches a regular expression, and returns the match with its groups.
func (b *browser) see(selector, pattern string) (match []string) {
	b.t.Helper()
	enginetest.Eventually(b.t, func() error {
		text := b.text(selector)
		match = regexp.MustCompile(pattern).FindStringSubmatch(text)
		if match == nil {
			return fmt.Errorf("%s shows nothing like %s:\n%.3000s", selector, pattern, text)
		}
		return nil
	})
	return match
}

// press clicks the first visible link, button or label whose text begins with words. In an open dialog it looks only there.
func (b *browser) press(words string) {
	b.t.Helper()
	script := fmt.Sprintf(`{
		const found = [...(document.querySelector(":popover-open") ?? document).querySelectorAll("a, button, label, summary")]
			.find((e) => e.checkVisibility() && !e.disabled && e.innerText.trim().startsWith(%q));
		document.readyState === "complete" && found !== undefined && (found.click(), true) }`, words)
	enginetest.Eventually(b.t, func() error {
		if pressed, err := chromedp.Run(b.tab, chromedp.Evaluate[bool](script)); !pressed {
			return fmt.Errorf("there is nothing to press that says %q (%w):\n%.3000s", words, err, b.text("body"))
		}
		return nil
	})
}

// fill types into the element that matches a CSS selector. A final "\r" presses Enter.
func (b *browser) fill(selector, text string) {
	b.t.Helper()
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
}

// picture checks that the page fits a narrow screen. If screenshots are asked for, it takes them in both widths and both colour schemes.
func (b *browser) picture(name string) {
	b.t.Helper()
	folder := os.Getenv("SLUICE_TEST_SCREENSHOTS")
	if folder == "" && basePath() != "" {
		return // the pass without nginx checks the layout
	}
	for _, width := range []int64{narrow, wide} {
		b.do(chromedp.EmulateViewport(width, 900))
		if used := evaluate(b, chromedp.Evaluate[int64](`document.documentElement.scrollWidth`)); used > width {
			b.t.Errorf("the page %s needs %d pixels on a screen of %d", name, used, width)
		}
		if folder == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
			_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
			if err == nil {
				err = os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), evaluate(b, chromedp.FullScreenshot(100)), 0o644)
			}
			if err != nil {
				b.t.Fatal(err)
			}
		}
	}
}
