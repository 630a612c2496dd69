# Right: after diff-crlf-before.yaml, 'fleetgate diff crlf -f' of this shows the one changed line, as it does with LF line ends.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: crlf}
data: {app.ini: "option_0 = 0\r\noption_1 = 1\r\noption_2 = 2\r\noption_3 = 3\r\noption_4 = 4\r\noption_5 = 5\r\noption_6 = 99\r\noption_7 = 7\r\
    \noption_8 = 8\r\noption_9 = 9\r\noption_10 = 10\r\noption_11 = 11\r\n"}
