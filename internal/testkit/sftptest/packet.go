package sftptest

import (
	"encoding/binary"
	"io"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Numbers of version 3 of the SFTP protocol.
const (
	typeInit      = 1
	typeRead      = 5
	typeStatus    = 101
	typeExtended  = 200
	statusDenied  = 3
	statusFailure = 4
	// headerSize covers a packet's type, and its id or version.
	headerSize = 5
)

var opNames = map[byte]string{
	3: "open", 4: "close", typeRead: "read", 6: "write", 7: "lstat", 8: "fstat", 9: "setstat", 10: "fsetstat", 11: "opendir",
	12: "readdir", 13: "remove", 14: "mkdir", 15: "rmdir", 16: "realpath", 17: "stat", 18: "rename",
}

func readPacket(from io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	packet := make([]byte, size)
	_, err := io.ReadFull(from, packet)
	return packet, err
}

func writePacket(to io.Writer, packet []byte) error {
	_, err := to.Write(ssh.Marshal(struct{ Packet []byte }{packet}))
	return err
}

// cutString returns the string at the start of data, and what follows it.
func cutString(data []byte) (string, []byte) {
	end := 4 + binary.BigEndian.Uint32(data)
	return string(data[4:end]), data[end:]
}

func parseRequest(packet []byte) Request {
	first, rest := cutString(packet[headerSize:])
	if packet[0] != typeExtended {
		return Request{opNames[packet[0]], first}
	}
	path, _ := cutString(rest)
	return Request{strings.TrimPrefix(strings.TrimSuffix(first, "@openssh.com"), "posix-"), path}
}

func statusAnswer(request []byte, status uint32) []byte {
	return ssh.Marshal(struct {
		Type           uint8
		ID, Status     uint32
		Text, Language string
	}{typeStatus, binary.BigEndian.Uint32(request[1:]), status, "Failure", "en"})
}
