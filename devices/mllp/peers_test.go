//go:build peers

package mllp_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/devices/devicetest"
	"github.com/sluice-engine/sluice/devices/mllp"
)

// peers returns the commands of independent implementations. .ci/run sets the variable.
func peers(t *testing.T) map[string][]string {
	folder := os.Getenv("SLUICE_TEST_HL7_JS")
	if folder == "" {
		t.Fatal("set SLUICE_TEST_HL7_JS to the folder that has hl7-peer.mjs and its node_modules")
	}
	return map[string][]string{
		"python3-hl7":  {"/usr/bin/python3", "../../.ci/hl7_peer.py"},
		"@medplum/hl7": {"node", filepath.Join(folder, "hl7-peer.mjs")},
	}
}

func peerMessages() []string {
	return []string{adt("1", ""), adt("2", "") + "OBX|1|ED|||" + strings.Repeat("QUJD", 10_000) + "\r", adt("3", "") + "NTE|1||Müller \\T\\ Söhne\r"}
}

func TestAPeerSendsToTheListener(t *testing.T) {
	for name, command := range peers(t) {
		s := new(store)
		address := listen(t, "", s)
		dial(t, address)
		_, port, _ := strings.Cut(address, ":")
		out, err := exec.CommandContext(t.Context(), command[0], slices.Concat(command[1:], []string{"send", port}, peerMessages())...).CombinedOutput()
		if string(out) != "AA 1\nAA 2\nAA 3\n" {
			t.Errorf("%s printed %s: %v", name, out, err)
		}
		// Some senders leave out the last CR.
		if got := s.bodies(); !slices.EqualFunc(got, peerMessages(), func(a, b string) bool { return strings.TrimSpace(a) == strings.TrimSpace(b) }) {
			t.Errorf("%s sent %.200q", name, got)
		}
	}
}

func TestTheSenderSendsToAPeer(t *testing.T) {
	for name, command := range peers(t) {
		server := exec.CommandContext(t.Context(), command[0], append(command[1:], "listen")...)
		server.Stderr = t.Output()
		out, _ := server.StdoutPipe()
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = server.Wait() })
		lines := bufio.NewScanner(out)
		lines.Scan()
		sender := devicetest.Open(t, mllp.SendKind(), "address: 127.0.0.1:"+lines.Text())
		for i, message := range peerMessages() {
			wantText(t, send(t, sender, strings.ReplaceAll(message, "\r", "\n")), "pass: ")
			if want := fmt.Sprintf("%d Sample %d", i+1, strings.Count(message, "\r")); !lines.Scan() || lines.Text() != want {
				t.Errorf("%s read %q, want %q", name, lines.Text(), want)
			}
		}
		wantText(t, send(t, sender, adt("refuse", "")), "refusal: ", "AE")
	}
}
