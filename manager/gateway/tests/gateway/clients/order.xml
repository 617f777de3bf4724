<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/">
  <s:Body><o:GetOrderResponse xmlns:o="urn:orders"><Receipt>GR-7</Receipt></o:GetOrderResponse></s:Body>
</s:Envelope>
