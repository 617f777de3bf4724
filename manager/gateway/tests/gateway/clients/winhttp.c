// Usage: client.exe SITE
#include <stdio.h>
#include <windows.h>
#include <winhttp.h>

static void fetch(HINTERNET site, const wchar_t *method, const wchar_t *path, const wchar_t *headers, char *body) {
    HINTERNET request = WinHttpOpenRequest(site, method, path, NULL, NULL, NULL, 0);
    DWORD length = strlen(body), status = 0, size = sizeof status, total = 0;
    char room[4096];
    if (!WinHttpSendRequest(request, headers, -1, body, length, length, 0) || !WinHttpReceiveResponse(request, NULL))
        exit(1);
    WinHttpQueryHeaders(request, WINHTTP_QUERY_STATUS_CODE | WINHTTP_QUERY_FLAG_NUMBER, NULL, &status, &size, NULL);
    while (WinHttpReadData(request, room, sizeof room, &length) && length)
        total += length;
    printf("%lu %lu\n", status, total);
    WinHttpCloseHandle(request);
}

int wmain(int count, wchar_t **arguments) {
    URL_COMPONENTS address = {.dwStructSize = sizeof address};
    if (count != 2 || !WinHttpCrackUrl(arguments[1], 0, 0, &address))
        return 2;
    HINTERNET session = WinHttpOpen(L"ERP Client/4.0", WINHTTP_ACCESS_TYPE_NO_PROXY, NULL, NULL, 0);
    HINTERNET site = WinHttpConnect(session, L"localhost", address.nPort, 0);
    fetch(site, L"GET", L"/app/list.txt", L"X-ERP-ClientID: 100", "");
    fetch(site, L"POST", L"/app/ok.txt", L"X-ERP-ClientID: 100", "");
    fetch(site, L"POST", L"/app/ok.txt", L"Content-Type: text/plain; Charset=UTF-8", "LIST;96");
    fetch(site, L"POST", L"/app/orders.xml", L"Content-Type: text/xml; charset=\"utf-8\"\r\nSOAPAction: \"urn:orders#GetOrder\"",
          "<?xml version='1.0' standalone='no'?><E:Envelope xmlns:E='http://schemas.xmlsoap.org/soap/envelope/'>"
          "<E:Body><GetOrder><Number>PO-7</Number></GetOrder></E:Body></E:Envelope>");
    return 0;
}
